# Same generation: the pairs of nodes that lie equally far below two different children of one node.
# Table: edges(src, dst), from parent to child.
Same(x, y) :- edges(p, x), edges(p, y), x != y
Same(x, y) :- edges(a, x), Same(a, b), edges(b, y)

Same(x, y)?
