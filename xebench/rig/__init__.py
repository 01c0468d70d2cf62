"""A bench of devices behind one adapter."""
