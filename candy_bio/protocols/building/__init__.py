"""Seeded protocols for any data."""
