"""Pictures of a clustering of any size, on Matplotlib.

A view takes a fitted model, the path of a result store, or a `subsample` of either. It draws on
the axes or figure given, or on new ones, and returns them.
"""

from bigspectral.plot.charts import cluster_sizes, components, degrees, eigenvalues, timings
from bigspectral.plot.images import cluster_montages, label_map, montage
from bigspectral.plot.matrices import affinity, confusion, laplacian
from bigspectral.plot.page import write_report
from bigspectral.plot.points import clusters, data, eigenvectors, embedding, graph, map
from bigspectral.plot.relations import communities, tree
from bigspectral.plot.sampling import Subsample, subsample
from bigspectral.plot.style import cluster_color

__all__ = [
    "Subsample",
    "affinity",
    "cluster_color",
    "cluster_montages",
    "cluster_sizes",
    "clusters",
    "communities",
    "components",
    "confusion",
    "data",
    "degrees",
    "eigenvalues",
    "eigenvectors",
    "embedding",
    "graph",
    "label_map",
    "laplacian",
    "map",
    "montage",
    "subsample",
    "timings",
    "tree",
    "write_report",
]
