"""A simulated picture of each anatomy. tests/models/make_witnesses.py writes them."""
