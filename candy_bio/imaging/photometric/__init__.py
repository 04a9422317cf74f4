"""Surface shape from pictures under several lights."""
