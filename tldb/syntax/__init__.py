"""From program text to statements."""
