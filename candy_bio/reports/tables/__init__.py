"""The tables of a report, in each text format."""
