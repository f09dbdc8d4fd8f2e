"""Array algorithms that several packages share: hashing, PCA, selection and union-find."""
