"""The SQL engine."""
