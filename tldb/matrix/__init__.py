"""The matrix engine: rules and min-plus equations over numbered keys, as sparse and bit-packed products in NumPy."""
