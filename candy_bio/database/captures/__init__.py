"""Our own capture files, and folders of them."""
