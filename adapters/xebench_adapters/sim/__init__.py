"""Simulators as suppliers of devices."""
