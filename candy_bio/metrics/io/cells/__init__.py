"""The cells of a file: where they are, which have a header, and their numbers and labels."""
