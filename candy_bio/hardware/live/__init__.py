"""Enrolling and verifying at a rig."""
