"""The commands for datasets and protocols."""
