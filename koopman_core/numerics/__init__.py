"""Array algebra: distances, kernels, Gram and Hankel matrices."""
