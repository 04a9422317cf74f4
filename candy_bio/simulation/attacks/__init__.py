"""Simulated attack instruments."""
