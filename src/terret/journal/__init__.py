"""The append-only log of events, with each run's inbox and lease."""
