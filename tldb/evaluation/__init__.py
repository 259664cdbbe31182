"""How good predictions are, and what to do about them."""
