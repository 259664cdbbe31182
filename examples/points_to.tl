# Alias analysis of a C program: value flow (Vf), memory aliases (Ma) and value aliases (Va), each defined by the others.
# Table: edges(src, dst, label), where the label "a" is an assignment and "d" a dereference.
Assign(x, y) :- edges(src: x, dst: y, label: "a")
Deref(x, y) :- edges(src: x, dst: y, label: "d")

Vf(x, y) :- Assign(x, y)
Vf(x, x) :- Assign(x, _)
Vf(x, x) :- Assign(_, x)
Vf(x, y) :- Assign(x, z), Ma(z, y)
Vf(x, y) :- Vf(x, z), Vf(z, y)

Ma(x, x) :- Assign(x, _)
Ma(x, x) :- Assign(_, x)
Ma(x, w) :- Deref(y, x), Va(y, z), Deref(z, w)

Va(x, y) :- Vf(z, x), Vf(z, y)
Va(x, y) :- Vf(z, x), Ma(z, w), Vf(w, y)

# One answer for all three, so that the recursion runs once.
Fact(1, x, y) :- Vf(x, y)
Fact(2, x, y) :- Ma(x, y)
Fact(3, x, y) :- Va(x, y)

Fact(relation, x, y)?
