"""Stand-ins that speak a device's wire protocol."""
