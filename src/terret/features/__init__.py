"""What the agent can do. Each feature fills a few slots and never holds the engine."""
