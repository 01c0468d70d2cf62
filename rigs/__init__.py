"""The rig files that ship with xebench."""
