"""How rows are to be compared, which is all that this stage knows of the settings."""

from typing import Any, NamedTuple

#: Metrics that are searched as Euclidean distances, and so out of core.
EUCLIDEAN_METRICS = ("euclidean", "cosine", "haversine")


class Space(NamedTuple):
    metric: str
    #: The number of principal components to search, "auto", or None for the columns as they are.
    projection: Any
    #: Whether the graph joins nearest neighbours, rather than all pairs within a distance.
    uses_neighbors: bool

    @property
    def is_projected(self) -> bool:
        is_linear = self.metric in ("euclidean", "cosine")
        return self.uses_neighbors and self.projection is not None and is_linear
