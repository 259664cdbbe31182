# How far each node is from node 0.
# Table: edges(src, dst, length).
Dist[0] min= 0
Dist[y] min= Dist[x] + w :- edges(x, y, w)

Dist[x]?
