"""The procedures that measure a bench: poses, clocks and the tray."""
