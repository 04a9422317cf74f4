"""Texture and keypoint descriptors of a grey picture."""
