"""The commands that use a rig."""
