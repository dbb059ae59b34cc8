"""The spectrum stage: the smallest eigenpairs of L_rw = I − D⁻¹W, by LOBPCG and multigrid."""
