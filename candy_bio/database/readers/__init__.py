"""Reading folders and files that other programs wrote."""
