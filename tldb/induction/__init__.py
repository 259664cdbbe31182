"""Learning readable rules from a database, and using them. Every join is left to the engine."""
