"""Fields of vein strength and direction, and their alignment."""
