"""What the tables of a database mean: their keys, links, times and the roles of their columns."""
