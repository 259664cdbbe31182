# The variables that are live at each point of a function: those that may be used before they are defined again.
# Tables: cfg_edge(point1, point2), var_used_at(var, point), var_defined_at(var, point).
Live(v, p) :- var_used_at(v, p)
Live(v, p) :- Live(v, q), cfg_edge(p, q), not var_defined_at(v, p)

Live(v, p)?
