"""Weight tables."""
