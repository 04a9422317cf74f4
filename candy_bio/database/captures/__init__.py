"""Captures, which are a rig's recordings: their file format, folders of them, and deleting a person's."""
