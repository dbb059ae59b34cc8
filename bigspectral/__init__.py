"""Spectral clustering of data too big for other tools.

Names are imported on first use, so that importing the package costs nothing.
"""

import logging
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import bigspectral.datasets as datasets
    import bigspectral.metrics as metrics
    import bigspectral.plot as plot
    from bigspectral.api.estimators import SpectralClustering, SpectralEmbedding, load
    from bigspectral.api.stages import (
        assign_labels,
        build_affinity,
        find_neighbors,
        smallest_eigenpairs,
    )
    from bigspectral.io import open_rows

__version__ = "0.1.0"

__all__ = [
    "SpectralClustering",
    "SpectralEmbedding",
    "assign_labels",
    "build_affinity",
    "datasets",
    "find_neighbors",
    "load",
    "metrics",
    "open_rows",
    "plot",
    "smallest_eigenpairs",
]

_HOMES = {
    "SpectralClustering": "api.estimators",
    "SpectralEmbedding": "api.estimators",
    "load": "api.estimators",
    "assign_labels": "api.stages",
    "build_affinity": "api.stages",
    "find_neighbors": "api.stages",
    "smallest_eigenpairs": "api.stages",
    "open_rows": "io",
}

logging.getLogger(__name__).addHandler(logging.NullHandler())


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
