"""The theory of the Laplacian kernel DMD paper (arXiv:2505.06806), and numerical checks of it."""
