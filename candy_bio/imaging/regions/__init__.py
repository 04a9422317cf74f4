"""Finding skin, and putting it on a canvas."""
