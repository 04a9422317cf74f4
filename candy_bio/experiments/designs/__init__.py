"""Ways to make several runs of one request: folds, degraded probes and variants of a pipeline."""
