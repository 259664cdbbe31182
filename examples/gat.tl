# A two-layer graph attention network (Veličković et al., 2018), with four heads in the first layer.
# Tables: papers(paper, label, split), edges(src, dst), words(paper, word).
param V[words.word, 4, 8]
param Own[4, 8]
param Other[4, 8]
param W[4, 8, papers.label]
param Own2[papers.label]
param Other2[papers.label]

Link(n, m) :- edges(n, m)
Link(n, n) :- papers(paper: n)
X[n, w] = words(n, w) / words(n, _)

Z[n, h, d] = dropout(X[n, w], 0.5) V[w, h, d]
Score[n, m, h] = Z[n, h, d] Own[h, d] + Z[m, h, e] Other[h, e] :- Link(n, m)
Att[n, m., h] = softmax(max(Score[n, m, h], 0.2 Score[n, m, h])) :- Link(n, m)
H[n, h, d] = relu(Att[n, m, h] Z[m, h, d])

Z2[n, c] = dropout(H[n, h, d], 0.5) W[h, d, c]
Score2[n, m] = Z2[n, c] Own2[c] + Z2[m, k] Other2[k] :- Link(n, m)
Att2[n, m.] = softmax(max(Score2[n, m], 0.2 Score2[n, m])) :- Link(n, m)
P[n, c.] = log_softmax(Att2[n, m] Z2[m, c])

Fit avg= -P[n, c] :- papers(paper: n, label: c, split: "train")
Loss = Fit + 0.00025 V[w, h, d]^2
Valid avg= -P[n, c] :- papers(paper: n, label: c, split: "val")

Place[n, c.] = row_number(P[n, c])
Accuracy[s] avg= Place[n, c] == 1 :- papers(paper: n, label: c, split: s)
