"""Cameras and lights, real or stood in for."""
