"""Descriptions of the public datasets, and the two papers' datasets."""
