# The nodes that node 1 reaches. The rules define all paths, but only those that the query asks for are computed.
# Table: edges(src, dst).
Path(x, y) :- edges(x, y)
Path(x, z) :- edges(x, y), Path(y, z)

Path(1, y)?
