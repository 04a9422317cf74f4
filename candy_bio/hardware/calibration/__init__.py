"""Measuring a rig's dark frames, flat fields and lights."""
