"""The protocols that have names: those of the two papers, and those of the public datasets."""
