"""A picture of one sample or pair, step by step."""
