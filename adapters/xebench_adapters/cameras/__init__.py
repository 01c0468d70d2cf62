"""Cameras and the tray scorer."""
