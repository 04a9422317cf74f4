"""Fitting a pipeline and scoring with it: loading, training, matching and detecting."""
