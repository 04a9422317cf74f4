"""Making a pipeline ready to score: loading it with a seed, and fitting the steps that learn."""
