from . import datasets, metrics, plot, tl
from .api.estimators import SpectralClustering, SpectralEmbedding, load
from .api.stages import (
    Eigenpairs,
    Neighbors,
    assign_labels,
    build_affinity,
    find_neighbors,
    smallest_eigenpairs,
)
from .inputs import open_rows
from .inputs.networks.graphs import open_graph
from .labels.hierarchy import Hierarchy
from .pipeline.plan import Plan
from .pipeline.report import Report
from .pipeline.views import Sample

__version__: str

__all__ = [
    "Eigenpairs",
    "Hierarchy",
    "Neighbors",
    "Plan",
    "Report",
    "Sample",
    "SpectralClustering",
    "SpectralEmbedding",
    "assign_labels",
    "build_affinity",
    "datasets",
    "find_neighbors",
    "load",
    "metrics",
    "open_graph",
    "open_rows",
    "plot",
    "smallest_eigenpairs",
    "tl",
]
