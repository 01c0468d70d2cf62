"""Touch sensors."""
