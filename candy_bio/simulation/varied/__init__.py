"""Hands and fingers as sensors of many kinds might see them, with everything drawn at random."""
