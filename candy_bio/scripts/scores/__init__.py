"""The commands that read scores."""
