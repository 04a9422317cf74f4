"""Miura's score for binary vein maps."""
