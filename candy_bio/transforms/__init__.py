"""Samplesets through pipelines: lazy results, runs that start from them, and training sets."""
