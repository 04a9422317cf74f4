"""Fitted steps as JSON and plain arrays, which can be read back without running anyone's code."""
