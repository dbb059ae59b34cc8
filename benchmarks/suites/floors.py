"""The least time that this machine's arithmetic and memory allow each stage at a million rows."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import bigspectral
from benchmarks import inputs
from benchmarks.bench import Bench
from benchmarks.inputs import Data
from benchmarks.markdown import gigabytes, grid, number
from benchmarks.methods import ours
from benchmarks.processes import isolated, timed


def machine() -> dict:
    """Float32 operations, and bytes read plus written, per second on all cores."""
    from bigspectral.blocks.process import usable_cores

    side, cores = 2048, usable_cores()
    left, right = np.ones((2, side, side), np.float32)
    product = timed(lambda: left @ right)[1]["seconds"]
    # Far larger than any cache.
    source, target = np.ones((2, cores, 200_000_000 // cores), np.uint16)
    with ThreadPoolExecutor(cores) as pool:
        copy = timed(lambda: list(pool.map(np.copyto, target, source)))[1]["seconds"]
    return {"flops": 2 * side**3 / product, "bandwidth": 2 * source.nbytes / copy, "cores": cores}


def stage_work(data: Data) -> dict:
    """Each stage's seconds, and its operations and bytes by the arithmetic in the docs."""
    from bigspectral.blocks import HERE
    from bigspectral.neighbors.index import Index
    from bigspectral.neighbors.probes import calibrate, count_visits, draw_probes
    from bigspectral.pipeline.model import Model
    from bigspectral.pipeline.settings import Settings
    from bigspectral.spectrum.solver import block_width

    ours(data.load(15_000), data)
    result = Model.fit(bigspectral.open_rows(data.path), Settings(10, random_state=0)).result
    report, table = result.report, result.table
    n, d, k = report.n_rows, report.n_features, report.chosen["n_neighbors"]
    p, e = table.projection.width(d), 2 * report.n_edges
    i, b = report.eigen_iterations, block_width(len(report.eigenvalues) - 1)
    index = Index.of(HERE, table, table.blocks)
    visits = count_visits(calibrate(HERE, index, draw_probes(HERE, index, k, 0)), k)[0]
    sizes = index.cells.sizes
    c = round((1 + visits) * (sizes @ sizes) / sizes.sum())
    work = {
        "reading": (0, 2 * n * d),
        "projection": (2 * n * d * p, 2 * n * d + 4 * n * p),
        "neighbors": (n * c * p // 2, 4 * n * p + 8 * n * k),
        "graph": (0, 8 * n * k + 8 * e),
        "labels": (0, 3 * 8 * e),
        "spectrum": (i * (12 * e * b + 32 * n * b * b), i * 4 * (8 * e + 8 * n * b)),
    }
    sizes = {"n": n, "d": d, "p": p, "k": k, "c": c, "e": e, "i": i, "b": b}
    return {"sizes": sizes, "work": work, "stages": report.timings}


def floors(bench: Bench) -> dict:
    return isolated(machine) | isolated(stage_work, inputs.digits(bench))


CELLS = {"floors": floors}


def table(results: dict[str, dict]) -> str:
    cell, rows = results["floors"], []
    for stage, (operations, size) in cell["work"].items():
        floor = max(operations / cell["flops"], size / cell["bandwidth"])
        seconds = cell["stages"][stage]
        work = number(operations / 1e9, ",.0f"), gigabytes(size)
        rows.append([stage, *work, number(floor), number(seconds), f"{seconds / floor:,.1f}×"])
    sizes = ", ".join(f"{name} = {size:,}" for name, size in cell["sizes"].items())
    return (
        f"On {cell['cores']} cores: {cell['flops'] / 1e9:.0f} GFLOP/s and "
        f"{cell['bandwidth'] / 1e9:.0f} GB/s. Sizes: {sizes}.\n\n"
    ) + grid(["Stage", "GFLOP", "GB", "Floor, s", "Measured, s", "Over the floor"], rows)
