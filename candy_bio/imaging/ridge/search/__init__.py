"""The quick search of every pair over turns, scales and shifts."""
