"""From surfaces and lights to stored pixels."""
