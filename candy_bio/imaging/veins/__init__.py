"""Vein maps from regions."""
