"""What an experiment leaves: a run and its folder, and runs made from other runs or from score files."""
