# Transitive closure: the pairs of nodes that a path joins.
# Table: edges(src, dst).
Path(x, y) :- edges(x, y)
Path(x, z) :- Path(x, y), edges(y, z)

Path(x, y)?
