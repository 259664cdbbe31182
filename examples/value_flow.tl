# Where the values of a program flow, if every return goes back to the call that it belongs to.
# Table: edges(src, dst, label, idx), where the label "a" is a plain step, and "call_i" and "ret_i" have their site in idx.
Call(x, y, site) :- edges(x, y, "call_i", site)
Return(x, y, site) :- edges(x, y, "ret_i", site)

Flow(x, x) :- edges(src: x)
Flow(x, x) :- edges(dst: x)
Flow(x, y) :- edges(x, y, "a", _)
Flow(x, z) :- Flow(x, y), Flow(y, z)
Flow(x, w) :- Call(x, y, site), Flow(y, z), Return(z, w, site)

Flow(x, y)?
