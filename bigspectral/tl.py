"""Tools for AnnData, in the manner of `scanpy.tl`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from natsort import natsorted

from bigspectral.api.estimators import SpectralClustering
from bigspectral.inputs import open_rows
from bigspectral.inputs.errors import listed

__all__ = ["spectral"]


def spectral(
    adata: Any,
    n_clusters: int | str = "auto",
    key_added: str = "spectral",
    *,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    obsp: str | None = None,
    neighbors_key: str | None = None,
    restrict_to: tuple[str, Sequence[str]] | None = None,
    random_state: Any = 0,
    copy: bool = False,
    **settings: Any,
) -> Any:
    """Cluster cells, as `scanpy.tl.leiden` does, with no need for `scanpy.pp.neighbors`.

    It sets the categorical `obs[key_added]`, which is missing for cells labelled −1,
    `obs[key_added + "_confidence"]` and `uns[key_added]`.

    Parameters
    ----------
    use_rep, n_pcs
        `"X"` or a key of `obsm`, and how many of its first columns to use. By default it is
        `obsm["X_pca"]` if that is there, and otherwise `X`.
    obsp, neighbors_key
        Cluster a graph instead: a key of `obsp`, or the `key_added` of `scanpy.pp.neighbors`.
    restrict_to
        A column of `obs` and some of its categories. Only those cells are clustered, into
        categories such as "3,0" and "3,1", and the default key becomes "spectral_R".
    copy
        Return a changed copy, and leave `adata` alone.
    settings
        Other parameters of `SpectralClustering`.
    """
    import pandas as pd

    if sum(choice is not None for choice in (use_rep or n_pcs, obsp, neighbors_key)) > 1:
        raise ValueError("Give only one of use_rep (with n_pcs), obsp and neighbors_key.")
    cells, names, prefix = slice(None), np.full(adata.n_obs, None), ""
    if restrict_to is not None:
        cells, names, prefix = _restriction(adata, *restrict_to)
        key_added += "_R" * (key_added == "spectral")
    if neighbors_key is not None:
        obsp = _member(adata, "uns", neighbors_key)["connectivities_key"]
    if obsp is not None:
        data = _member(adata, "obsp", obsp)[cells][:, cells]
        is_distance = obsp.endswith("distances")
        settings.setdefault("affinity", "precomputed" + "_nearest_neighbors" * is_distance)
    else:
        use_rep = use_rep or ("X_pca" if "X_pca" in adata.obsm else "X")
        if use_rep != "X":
            _member(adata, "obsm", use_rep)
        chosen = adata if restrict_to is None else adata[cells]
        key, columns = "X" if use_rep == "X" else f"obsm/{use_rep}", n_pcs and range(n_pcs)
        data = open_rows(chosen, key, columns or None)
    model = SpectralClustering(n_clusters, random_state=random_state, **settings).fit(data)

    adata = adata.copy() if copy else adata
    numbered = [f"{prefix}{label}" for label in range(model.n_clusters_)]
    names[cells] = np.array([*numbered, None])[model.labels_]
    confidence = np.full(adata.n_obs, np.nan, np.float32)
    confidence[cells] = model.confidence_
    adata.obs[key_added] = pd.Categorical(names, natsorted(set(names) - {None}))
    adata.obs[f"{key_added}_confidence"] = confidence
    given = model.report_.parameters | {"use_rep": use_rep, "n_pcs": n_pcs, "obsp": obsp}
    adata.uns[key_added] = {
        "params": {name: value for name, value in given.items() if value is not None},
        "n_clusters": model.n_clusters_,
        "notes": model.report_.notes,
    }
    # Scanpy would otherwise draw the new clusters in an earlier run's colours.
    adata.uns.pop(f"{key_added}_colors", None)
    return adata if copy else None


def _member(adata: Any, group: str, key: str) -> Any:
    if key not in (members := getattr(adata, group)):
        raise ValueError(f"adata.{group} has no {key!r}. It has: {listed(list(members))}.")
    return members[key]


def _restriction(adata: Any, key: str, categories: Sequence[str]) -> tuple[Any, np.ndarray, str]:
    """The chosen cells, every cell's former category, and the prefix of the new categories."""
    column = _member(adata, "obs", key)
    names = column.astype(str).astype(object).where(column.notna(), None).to_numpy(copy=True)
    wanted = [categories] if isinstance(categories, str) else list(map(str, categories))
    if not wanted or set(wanted) - set(names):
        raise ValueError(
            f"restrict_to needs categories of obs[{key!r}], which are "
            f"{listed(natsorted(set(names) - {None}))}; got {wanted}."
        )
    return np.flatnonzero(column.astype(str).isin(wanted)), names, "-".join(wanted) + ","
