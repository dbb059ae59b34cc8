"""From the settings `weights`, `gamma` and `epsilon` to the graph stage's `Weighting`."""

from dataclasses import replace
from typing import Any

import numpy as np

from bigspectral.blocks import Blocks, Engine
from bigspectral.graph import build
from bigspectral.graph.blocked import Graph
from bigspectral.graph.weights import Weighting
from bigspectral.neighbors.projection import Projection
from bigspectral.pipeline.settings import Settings

# With no ε given, this share of the rows reach all their neighbours.
_EPSILON_QUANTILE = 0.95
_IS_ADAPTIVE = {"auto": True, "gaussian": False, "binary": False}
#: The projection that changes nothing.
AS_GIVEN = Projection(None, None, 1.0, False)


def choose_scales(
    engine: Engine, lists: Blocks, settings: Settings, projection: Projection
) -> dict[str, Any]:
    """The intrinsic dimension; γ and ε, as given or from the distances to last neighbours."""
    gamma = epsilon = None
    extreme = {}
    if settings.affinity == "rbf" or settings.weights == "gaussian":
        gamma = settings.gamma and float(settings.gamma)
        if gamma is None:
            sigma = float(build.sample_radii(engine, lists, projection.to_metric).mean())
            if not 1e-100 < sigma < 1e100:  # γ = 1/2σ² may be beyond floating point.
                extreme = {"sigma": sigma}
            else:
                gamma = 1 / (2 * sigma**2)
    if settings.affinity == "epsilon":
        epsilon = settings.epsilon
        if epsilon is None:
            epsilon = np.quantile(
                build.sample_radii(engine, lists, projection.to_metric), _EPSILON_QUANTILE
            )
        epsilon = float(epsilon)
    dimension = build.intrinsic_dimension(engine, lists)
    return {"gamma": gamma, "epsilon": epsilon, "dimension": dimension, **extreme}


def weighting_of(settings: Settings, chosen: dict[str, Any], projection: Projection) -> Weighting:
    """`chosen` is what `choose_scales` gave, for these rows or for those of an earlier fit."""
    is_adaptive = _IS_ADAPTIVE[settings.weights] and settings.affinity != "rbf"
    gamma = chosen.get("gamma")
    if "sigma" in chosen:
        gamma, projection = 0.5, replace(projection, unit=projection.unit / chosen["sigma"])
    return Weighting(is_adaptive, gamma, projection.to_metric)


def neighbor_graph(
    engine: Engine,
    lists: Blocks,
    bounds: np.ndarray,
    settings: Settings,
    chosen: dict[str, Any],
    projection: Projection,
) -> Graph:
    weighting, mutual = (
        weighting_of(settings, chosen, projection),
        settings.affinity == "mutual_neighbors",
    )
    return build.neighbor_graph(engine, lists, bounds, weighting, mutual)
