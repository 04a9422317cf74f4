"""A region as a field of vein strength and direction."""
