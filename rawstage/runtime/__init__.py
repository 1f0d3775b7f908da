"""How stages run: compiled kernels, vectors, threads, and the driver."""
