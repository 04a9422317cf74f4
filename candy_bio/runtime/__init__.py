"""Taking samples through steps: tasks, workers and the cache.

A `Chain` (chain.py) is a pipeline's transformers, with each step's output kept in the `Cache` (cache.py).
extraction.py cuts a list of samples into tasks, and the `Engine` (engine.py) decides where each task runs.

A built-in step is trusted to be fixed and safe on threads. Most of the other modules exist because a user's
step may be neither.
"""
