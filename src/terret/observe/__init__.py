"""Views computed from a run's events."""
