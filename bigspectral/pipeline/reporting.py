"""Gathers a fit's facts into its report."""

import platform
import warnings
from functools import cache
from importlib.metadata import version
from typing import Any

import bigspectral
from bigspectral.blocks import process
from bigspectral.pipeline.report import Report
from bigspectral.pipeline.result import Affinity, Clustering
from bigspectral.pipeline.session import Session
from bigspectral.spectrum.eigenpairs import Spectrum

_PACKAGES = ("numpy", "scipy", "numba", "pynndescent", "pyamg", "dask", "zarr", "scikit-learn")


@cache
def _versions() -> dict[str, str]:
    own = {"bigspectral": bigspectral.__version__, "python": platform.python_version()}
    return own | {name: version(name) for name in _PACKAGES}


def make_report(
    session: Session,
    affinity: Affinity,
    spectrum: Spectrum,
    clustering: Clustering | None,
    chosen: dict[str, Any],
) -> Report:
    settings, masses = session.settings, affinity.components.masses
    chosen = (
        affinity.chosen
        | chosen
        | {"n_components": len(spectrum.values), "eigen_tol": settings.tolerance}
    )
    converged = bool(spectrum.errors.max(initial=0) <= settings.tolerance)
    notes = list(affinity.notes)
    clusters: dict[str, Any] = {}
    if not converged:
        notes.append(
            f"The eigenvalues reached a relative error of {spectrum.errors.max():.1e}, "
            f"not the {settings.tolerance:g} asked for."
        )
    if clustering is not None:
        chosen["n_clusters"] = len(clustering.sizes)
        notes += clustering.notes
        wanted = (
            clustering.candidates[0]["n_clusters"] if clustering.candidates else settings.n_clusters
        )
        if wanted not in ("auto", len(clustering.sizes)):
            notes.append(
                f"The embedding holds only {len(clustering.sizes)} of the {wanted} "
                "clusters wanted. Raise n_components, or use assign_labels='cut'."
            )
            warnings.warn(notes[-1], UserWarning, stacklevel=2)
        clusters = {
            "cluster_sizes": clustering.sizes,
            "conductances": clustering.conductances,
            "modularity": clustering.modularity,
            "candidates": clustering.candidates,
            "levels": clustering.hierarchy.levels if clustering.hierarchy else [],
        }
    return Report(
        **affinity.facts,
        **clusters,
        n_omitted=affinity.layout.n_input - affinity.graph.n_rows,
        n_copies=len(affinity.layout.copies),
        parameters=settings.to_dict(),
        chosen=chosen,
        neighbor_recall=None if affinity.method is None else affinity.method.recall,
        projected_recall=None if affinity.method is None else affinity.method.projected_recall,
        n_edges=affinity.graph.n_entries // 2,
        n_connected_components=len(masses),
        component_sizes=masses[:100].astype(int).tolist(),
        eigenvalues=spectrum.values.tolist(),
        residuals=(spectrum.residuals * affinity.unit).tolist(),
        eigenvalue_errors=spectrum.errors.tolist(),
        eigen_iterations=spectrum.iterations,
        converged=converged,
        timings=dict(session.engine.progress.timings),
        peak_memory=process.peak_resident(),
        plan=session.plan.to_dict(),
        versions=dict(_versions()),
        notes=notes,
    )
