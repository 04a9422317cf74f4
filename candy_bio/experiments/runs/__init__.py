"""What an experiment leaves: its scores, its record and its folder."""
