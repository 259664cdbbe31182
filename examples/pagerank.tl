# Personalised PageRank with one weight for each type of edge. `fit` recovers the weights from observed ranks, with
# gradients through the fixpoint. Only the ratios of the weights matter, so they are made to sum to 1.
# Tables: edges(src, dst, type), sources(node), observed(node, rank).
param Preference[edges.type] = 0
Weight[t] = softmax(Preference[t])

Strength[x, y] = Weight[t] :- edges(x, y, t)
Outgoing[x] = Strength[x, y]
Step[x, y] = Strength[x, y] / Outgoing[x]

Rank[y] = 0.15 sources(y) / sources(_)
Rank[y] = 0.85 Rank[x] Step[x, y]

Loss avg= log(Rank[n] / r)^2 :- observed(n, r)

Rank[node]?
