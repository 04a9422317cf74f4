"""A simulated picture of each anatomy. tests/experiments/models/make_witnesses.py writes them."""
