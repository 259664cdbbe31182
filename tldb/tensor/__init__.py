"""The tensor engine. Importing any module in here imports JAX."""
