"""Finding the skin in a picture, and putting it on a canvas of fixed size."""
