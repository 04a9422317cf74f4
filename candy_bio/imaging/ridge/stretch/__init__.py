"""The refinement of a pair near one pose, which lets the skin stretch."""
