"""From statements to a checked, typed module in which every domain and sum is explicit."""
