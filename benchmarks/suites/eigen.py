"""The eigensolver's speed beside SciPy's, and its eigenvalues against independent ones."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pyamg import smoothed_aggregation_solver
from scipy import sparse
from scipy.sparse.linalg import eigsh, lobpcg

import bigspectral
from benchmarks import inputs
from benchmarks.bench import Bench
from benchmarks.inputs import Data
from benchmarks.markdown import duration, grid, number
from benchmarks.processes import isolated, timed

COUNT = 10
#: The relative error that our default promises, and that a peer must reach.
ACCURACY = 0.01
STOP_AT = 3
_ZERO = 1e-12
_ATTEMPTS = 12


def _normalized(W: Any, dtype: type = np.float64) -> tuple[Any, np.ndarray]:
    """D^-½ W D^-½, whose eigenvalues are one minus the wanted ones, and its leading vector."""
    W = W.astype(dtype, copy=False)
    roots = np.sqrt(W.sum(axis=1))
    scale = sparse.diags_array(1 / roots)
    return (scale @ W @ scale).tocsr(), roots


def lanczos(W: Any, tolerance: float) -> np.ndarray:
    normalized = _normalized(W, np.float32 if tolerance > 1e-5 else np.float64)[0]
    start = np.random.default_rng(0).standard_normal(W.shape[0]).astype(normalized.dtype)
    return 1 - eigsh(normalized, COUNT, which="LA", tol=tolerance, v0=start)[0]


def shift_invert(W: Any, tolerance: float) -> np.ndarray:
    laplacian = sparse.eye_array(W.shape[0]) - _normalized(W)[0]
    return eigsh(laplacian.tocsc(), COUNT, sigma=-1e-8, tol=tolerance)[0]


def lobpcg_amg(W: Any, tolerance: float) -> np.ndarray:
    normalized, roots = _normalized(W)
    identity = sparse.eye_array(W.shape[0], format="csr")
    # The shift keeps the coarsest level regular.
    solver = smoothed_aggregation_solver((1 + 1e-8) * identity - normalized, B=roots[:, None])
    start = np.random.default_rng(0).standard_normal((W.shape[0], COUNT))
    start[:, 0] = roots
    options = {"M": solver.aspreconditioner(), "tol": tolerance, "maxiter": 500}
    return lobpcg(identity - normalized, start, largest=False, **options)[0]


def multilevel(W: Any, tolerance: Any) -> np.ndarray:
    pairs = bigspectral.smallest_eigenpairs(
        W, COUNT, regularization=0, eigen_tol=tolerance, random_state=0
    )
    return pairs.eigenvalues


SOLVERS = {"eigsh": lanczos, "eigsh, shift-invert": shift_invert, "lobpcg, PyAMG": lobpcg_amg}


def largest_error(values: Any, reference: Any) -> float:
    """The largest relative error. A zero is judged against the smallest value that is not."""
    reference = np.sort(reference)
    scale = np.maximum(reference, reference[reference > _ZERO].min())
    return float((np.abs(np.sort(values) - reference) / scale).max())


def solve(solver: Callable, data: Data, tolerance: Any, limit: float = 0) -> dict:
    if solver is multilevel:
        solver(data.load(15_000), tolerance)
    values, figures = timed(partial(solver, data.load(), tolerance), limit)
    return figures | {"values": np.sort(values).tolist(), "tolerance": tolerance}


def race(bench: Bench, make: Callable[[Bench], Data], peers: list[str]) -> dict:
    data = inputs.graph(bench, make(bench))

    def write(path: Path) -> None:
        np.save(path, isolated(solve, multilevel, data, 1e-4)["values"])

    reference = np.load(inputs.cached(bench, f"{data.path.stem}-eigenvalues.npy", write)).tolist()

    def attempt(solver: Callable, tolerance: Any, limit: float = 0) -> dict:
        run = isolated(solve, solver, data, tolerance, limit=limit)
        return run | ({"error": largest_error(run["values"], reference)} if "values" in run else {})

    found = {"bigspectral": attempt(multilevel, "auto")}
    limit = max(2, STOP_AT * found["bigspectral"]["seconds"])
    for peer in peers:
        # Residuals are measured against 1, except after the inversion.
        loosest = 0.1 if SOLVERS[peer] is shift_invert else reference[-1]
        for step in range(_ATTEMPTS):
            found[peer] = attempt(SOLVERS[peer], loosest / 3**step, limit)
            if found[peer].get("error", 0) <= ACCURACY:
                break
    return found


def _check(data: Data, solver: str) -> dict:
    model = bigspectral.SpectralClustering(data.n_clusters, n_components=COUNT, random_state=0)
    values = model.fit(data.path).eigenvalues_
    reference = np.sort(SOLVERS[solver](model.affinity_matrix_, 1e-9))
    figures = {"values": values.tolist(), "reference": reference.tolist(), "solver": solver}
    return figures | {"error": largest_error(values, reference)}


CELLS = {
    "check-mnist": lambda bench: isolated(_check, inputs.mnist(bench), "eigsh"),
    "check-moons": lambda b: isolated(_check, inputs.moons(b, 200_000), "eigsh, shift-invert"),
    # The factors of a high-dimensional graph are dense, which rules out shift-invert.
    "race-digits": partial(race, make=inputs.digits, peers=["eigsh", "lobpcg, PyAMG"]),
    "race-moons": partial(race, make=partial(inputs.moons, n_rows=10**6), peers=list(SOLVERS)),
}


def table(results: dict[str, dict]) -> str:
    races, checks = [], []
    for name, cell in results.items():
        if "reference" in cell:
            span = f"{cell['reference'][1]:.1e} to {cell['reference'][-1]:.1e}"
            checks.append([name, cell["solver"], span, number(cell["error"], ".4%")])
            continue
        for solver, run in cell.items():
            ours = None if solver == "bigspectral" else cell["bigspectral"]
            races.append([name, solver, duration(run, ours), number(run.get("error"), ".4%")])
    first = grid(["Graph", "Solver", "Seconds", "Largest error"], races)
    return f"{first}\n\n" + grid(["Graph", "Checked by", "λ₂ to λ₁₀", "Largest error"], checks)
