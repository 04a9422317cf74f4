"""The protocols that have a name."""
