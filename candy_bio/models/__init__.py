"""Kept models: a fitted pipeline that decides by itself, its galleries, and its stored form."""
