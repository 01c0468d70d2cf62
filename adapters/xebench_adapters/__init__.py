"""Drivers and simulators, which xebench finds by entry point."""
