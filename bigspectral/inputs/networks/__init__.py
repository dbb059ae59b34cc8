"""Edge lists and graph objects, as the sparse matrix of their weights."""
