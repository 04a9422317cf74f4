"""The closer look at a pair near one pose, which lets the skin stretch."""
