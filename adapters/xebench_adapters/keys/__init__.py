"""USB and MIDI keyboards."""
