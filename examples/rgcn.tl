# A two-layer relational graph convolution (Schlichtkrull et al., 2018): each type of edge has weights of its own.
# Tables: papers(paper, label, split), edges(src, dst, type), words(paper, word).
param V[edges.type, words.word, 16]
param SelfV[words.word, 16]
param W[edges.type, 16, papers.label]
param SelfW[16, papers.label]

Norm[n, r, m] = edges(n, m, r) / edges(n, _, r)
X[n, w] = words(n, w) / words(n, _)

H[n, d] = relu(Norm[n, r, m] X[m, w] V[r, w, d] + X[n, w] SelfV[w, d])
P[n, c.] = log_softmax(Norm[n, r, m] H[m, d] W[r, d, c] + H[n, d] SelfW[d, c])

Fit avg= -P[n, c] :- papers(paper: n, label: c, split: "train")
Loss = Fit + 0.00025 V[r, w, d]^2
Valid avg= -P[n, c] :- papers(paper: n, label: c, split: "val")

Place[n, c.] = row_number(P[n, c])
Accuracy[s] avg= Place[n, c] == 1 :- papers(paper: n, label: c, split: s)
