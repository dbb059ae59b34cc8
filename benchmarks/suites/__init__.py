"""Each suite has `CELLS`, from a name to a function of `Bench`, and `table` for their results."""

SUITES = ("peers", "operations", "eigen", "memory", "cluster", "using", "networks", "floors")
