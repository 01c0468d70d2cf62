"""Events to MCAP and back."""
