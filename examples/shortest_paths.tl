# The length of the shortest path between every two nodes that have one.
# Table: edges(src, dst, length).
Dist[x, y] min= w :- edges(x, y, w)
Dist[x, z] min= Dist[x, y] + w :- edges(y, z, w)

Dist[x, y]?
