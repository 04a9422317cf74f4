"""The fitted pipeline that a run keeps: using it, storing it, and judging it on other data."""
