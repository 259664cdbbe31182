"""The splitter: from a module and statistics to a plan."""
