"""Protocol folders in Bob's layout: reading and writing them."""
