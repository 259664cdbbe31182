# A two-layer graph convolution (Kipf and Welling, 2017) that labels the papers of a citation graph.
# Tables: papers(paper, label, split), edges(src, dst), words(paper, word).
param V[words.word, 16]
param W[16, papers.label]

Link(n, m) :- edges(n, m)
Link(n, n) :- papers(paper: n)
Degree[n] = Link(n, m)
Norm[n, m] = Link(n, m) / sqrt(Degree[n] Degree[m])
X[n, w] = words(n, w) / words(n, _)

H[n, d] = relu(Norm[n, m] dropout(X[m, w], 0.5) V[w, d])
P[n, c.] = log_softmax(Norm[n, m] dropout(H[m, d], 0.5) W[d, c])

Fit avg= -P[n, c] :- papers(paper: n, label: c, split: "train")
Loss = Fit + 0.00025 V[w, d]^2
Valid avg= -P[n, c] :- papers(paper: n, label: c, split: "val")

Place[n, c.] = row_number(P[n, c])
Accuracy[s] avg= Place[n, c] == 1 :- papers(paper: n, label: c, split: s)
