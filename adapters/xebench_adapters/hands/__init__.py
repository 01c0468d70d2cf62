"""Robot hands."""
