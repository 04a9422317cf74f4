"""From score tables to the figures that are reported."""
