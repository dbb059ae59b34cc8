"""Each suite has `CELLS`, from a name to a function of `Bench`, and `table` for their results."""

SUITES = (
    "peers",
    "embeddings",
    "operations",
    "eigen",
    "memory",
    "cluster",
    "using",
    "networks",
    "floors",
)
