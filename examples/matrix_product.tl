# The product of two stored matrices. It runs as a join in SQL while they are sparse, and in JAX once they are dense.
# Tables: a(row, col, value), b(row, col, value).
A[i, j] = v :- a(i, j, v)
B[j, k] = v :- b(j, k, v)
C[i, k] = A[i, j] B[j, k]

C[i, k]?
