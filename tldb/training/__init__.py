"""Parameters: their starting values, their training, and the files that keep them."""
