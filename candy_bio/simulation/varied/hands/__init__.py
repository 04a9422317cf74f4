"""Whole hands, with thumb and forearm, in any pose."""
