"""Taking samples through steps: tasks, workers and the cache."""
