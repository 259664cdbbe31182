# tldb model, format 1
param E[t.k, 128] = stored("format1.bff7769d5c00.tensors")
param Bias[t.k] = {"a": 0.25, "b": -1.5}
Loss = E[k, d]^2 + Bias[k]^2
