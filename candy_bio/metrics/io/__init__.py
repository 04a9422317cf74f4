"""Score files in and out."""
