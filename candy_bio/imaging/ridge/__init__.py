"""The `ridge` matcher: `template` makes what it keeps of a region, and `matching` scores those."""
