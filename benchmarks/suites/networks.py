"""Communities beside Leiden, PLM and Infomap, and parts of bounded size beside METIS."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from benchmarks import graphs
from benchmarks.bench import Bench
from benchmarks.markdown import duration, gigabytes, grid, number, score
from benchmarks.processes import isolated, peak_memory, timed
from bigspectral import SpectralClustering, open_graph

_REAL = (
    "com_dblp",
    "facebook_pages",
    "github_devs",
    "cora",
    "email_eu_core",
    "football",
    "polblogs",
)
_PARTS = (2, 4, 16, 64, 256)
# No constant of the method was chosen on networks of this seed.
_SEED = 2027


def _fit(W: Any, n_clusters: Any = "auto", **options: Any) -> Any:
    options = {"affinity": "precomputed", "n_components": 0, "random_state": 0} | options
    return SpectralClustering(n_clusters, **options).fit(W)


def _pairs(W: sparse.csr_array) -> np.ndarray:
    return np.column_stack(sparse.triu(W, 1).coords)


def leiden(W: sparse.csr_array) -> Callable:
    import random

    import igraph

    random.seed(0)  # igraph draws from Python's generator.
    graph = igraph.Graph(W.shape[0], _pairs(W))
    return lambda: np.array(graph.community_leiden("modularity").membership)


def plm(W: sparse.csr_array, refine: bool = True) -> Callable:
    import networkit as nk

    graph = nk.GraphFromCoo(tuple(_pairs(W).T.astype(np.uint64, order="C")), W.shape[0])
    return lambda: nk.community.PLM(graph, refine).run()


def infomap(W: sparse.csr_array) -> np.ndarray:
    from infomap import Infomap

    search = Infomap(silent=True, two_level=True)
    search.add_links(_pairs(W))
    modules = search.run().modules()
    return np.array([modules.get(node, -1 - node) for node in range(W.shape[0])])


def ours(W: sparse.csr_array, **options: Any) -> Callable:
    # Both kinds of fit load their kernels here.
    _fit(graphs.planted_matrix(100_000, 0)[0], **options)
    return partial(_fit, W, **options)


_TIMED: dict[str, Callable] = {
    "ours": ours,
    "vectors": partial(ours, n_components=None),
    "plm": plm,
    "plain-plm": partial(plm, refine=False),
    "leiden": leiden,
}


def _scores(W: sparse.csr_array, truth: np.ndarray, labels: np.ndarray) -> dict:
    edges, known = W.tocoo(), truth >= 0
    is_inside = labels[edges.row] == labels[edges.col]
    shares = np.bincount(labels[edges.row] - labels.min()) / W.nnz
    edges.data = is_inside
    return {
        "count": len(np.unique(labels)),
        "pieces": int(connected_components(edges > 0)[0]),
        "modularity": float(is_inside.mean() - shares @ shares),
        "ari": adjusted_rand_score(truth[known], labels[known]),
        "nmi": normalized_mutual_info_score(truth[known], labels[known]),
    }


def _real_file(bench: Bench, name: str) -> Path | None:
    return next(bench.networks.rglob(f"{name}.npz"), None) if bench.networks else None


def _generated_file(bench: Bench, name: str, make: Callable) -> Path:
    if not (path := bench.work / f"{name}.npz").exists():
        W, truth = isolated(make)
        bench.work.mkdir(parents=True, exist_ok=True)
        parts = {"data": W.data, "indices": W.indices, "indptr": W.indptr, "shape": W.shape}
        np.savez(path, format="csr", y=truth, **parts)
    return path


def _lfr_file(bench: Bench, mixing: float) -> Path:
    n = bench.rows(100_000)
    return _generated_file(bench, f"lfr-{n}-{mixing}", partial(graphs.lfr, n, mixing, _SEED))


def _planted_file(bench: Bench, n_edges: int) -> Path:
    n_edges = 10 * bench.rows(n_edges // 10)
    make = partial(graphs.planted_matrix, n_edges, _SEED)
    return _generated_file(bench, f"planted-{n_edges}", make)


def _load(path: Path) -> tuple[sparse.csr_array, np.ndarray]:
    return sparse.csr_array(sparse.load_npz(path)), np.load(path)["y"]


def real(bench: Bench, name: str) -> dict | None:
    if (path := _real_file(bench, name)) is None:
        return None
    W, truth = _load(path)
    found = {"ours": _fit(W).labels_, "leiden": leiden(W)()}
    found["given"] = _fit(W, len(np.unique(truth[truth >= 0]))).labels_
    return {method: _scores(W, truth, labels) for method, labels in found.items()}


def recovery(bench: Bench, mixing: float) -> dict:
    W, truth = _load(_lfr_file(bench, mixing))
    tree, noise = (model := _fit(W)).hierarchy_, graphs.rewired(W, _SEED)
    found = {"ours": model.labels_, "leiden": leiden(W)(), "infomap": infomap(W)}
    return {method: _scores(W, truth, labels) for method, labels in found.items()} | {
        "planted": len(np.unique(truth)),
        "best_level": max(normalized_mutual_info_score(truth, tree.labels(k)) for k in tree.levels),
        "rewired": _fit(noise).n_clusters_,
    }


def _time(path: Path, methods: list[str], limit: float = 0) -> dict:
    W = _load(path)[0]
    return {"edges": W.nnz // 2} | {name: timed(_TIMED[name](W), limit)[1] for name in methods}


def speed(bench: Bench, locate: Callable) -> dict | None:
    path = locate(bench)
    return path and isolated(_time, path, list(_TIMED))


def speed_with_stops(bench: Bench, n_edges: int) -> dict:
    """PLM, the faster peer, in a process of its own, so that it can be stopped."""
    figures = isolated(_time, path := _planted_file(bench, n_edges), ["ours"])
    run = isolated(_time, path, ["plm"], limit=bench.peer_limit(figures["ours"]["seconds"]))
    return figures | {"plm": run.get("plm", run)}


def _from_parquet(path: Path) -> dict:
    began = time.perf_counter()
    network = open_graph(path)
    opened = time.perf_counter()
    model = _fit(network, memory_limit="4GB")
    figures = {"opening": opened - began, "seconds": time.perf_counter() - began}
    figures |= {"peak": peak_memory(), "count": model.n_clusters_}
    truth = np.load(path.with_suffix(".npy"))[network.ids(0, network.shape[0])]
    return figures | {"nmi": normalized_mutual_info_score(truth, model.labels_)}


def parquet(bench: Bench, n_edges: int) -> dict:
    n_edges = 10 * bench.rows(n_edges // 10)
    if not (path := bench.work / f"planted-{n_edges}.parquet").with_suffix(".npy").exists():
        bench.work.mkdir(parents=True, exist_ok=True)
        isolated(graphs.write_planted, path, n_edges, _SEED)
    return isolated(_from_parquet, path) | {"edges": n_edges}


def stars(bench: Bench) -> dict:
    sizes = bench.rows(200_000), bench.rows(2_000_000)
    return {"nodes": sizes, "seconds": [timed(ours(graphs.star(n)))[1]["seconds"] for n in sizes]}


def mesh(bench: Bench, make: Callable, n: int, dimension: int) -> dict:
    """The cut over the mean of three of METIS's, which is allowed the same 3%."""
    import pymetis

    W, ratios, slower = make(bench.rows(n), dimension), [], []
    (tails, heads), adjacency = _pairs(W).T, pymetis.CSRAdjacency(W.indptr, W.indices)
    for count in _PARTS:
        bound, began = (
            max(int(1.03 * W.shape[0] / count), -(-W.shape[0] // count)),
            time.process_time(),
        )
        found = [_fit(W, count, max_cluster_size=bound).labels_]
        assert np.bincount(found[0]).max() <= bound
        middle = time.process_time()
        for seed in range(3):
            options = pymetis.Options(ufactor=30, seed=seed)
            found.append(pymetis.part_graph(count, adjacency, recursive=False, options=options)[1])
        cuts = [np.count_nonzero(labels[tails] != labels[heads]) for labels in map(np.array, found)]
        ratios.append(float(cuts[0] / np.mean(cuts[1:])))
        slower.append(3 * (middle - began) / (time.process_time() - middle))
    return {"nodes": W.shape[0], "ratios": ratios, "slower": float(np.median(slower))}


CELLS: dict[str, Callable] = {
    **{f"real-{name}": partial(real, name=name) for name in _REAL},
    **{f"lfr-{mixing}": partial(recovery, mixing=mixing) for mixing in (0.1, 0.2, 0.3, 0.4, 0.5)},
    **{
        f"speed-{name}": partial(speed, locate=partial(_real_file, name=name))
        for name in ("cora", "facebook_pages", "github_devs", "com_dblp")
    },
    **{f"speed-lfr-{m}": partial(speed, locate=partial(_lfr_file, mixing=m)) for m in (0.1, 0.5)},
    "speed-500k": partial(speed, locate=partial(_planted_file, n_edges=550_000)),
    "speed-5m": partial(speed, locate=partial(_planted_file, n_edges=5_500_000)),
    "speed-50m": partial(speed_with_stops, n_edges=55_000_000),
    "parquet-20m": partial(parquet, n_edges=20_000_000),
    "parquet-200m": partial(parquet, n_edges=200_000_000),
    "stars": stars,
    "mesh-squares": partial(mesh, make=graphs.grid, n=90_000, dimension=2),
    "mesh-triangles": partial(mesh, make=graphs.triangulation, n=100_000, dimension=2),
    "mesh-cubes": partial(mesh, make=graphs.grid, n=64_000, dimension=3),
    "mesh-tetrahedra": partial(mesh, make=graphs.triangulation, n=30_000, dimension=3),
}


def table(results: dict[str, dict]) -> str:
    def cells(kind: str) -> list[tuple[str, dict]]:
        return [(n.split("-", 1)[1], c) for n, c in results.items() if n.startswith(f"{kind}-")]

    def pair(cell: dict, key: str) -> list[str]:
        return [score(cell[method], key) for method in ("ours", "leiden")]

    rows = [
        [name, f"{c['ours']['count']:,} / {c['ours']['pieces']:,}", f"{c['leiden']['count']:,}"]
        + [*pair(c, "modularity"), *pair(c, "ari"), score(c["given"], "ari")]
        for name, c in cells("real")
    ]
    if rows:
        means = [
            np.mean([c[m]["ari"] for _, c in cells("real")]) for m in ("ours", "leiden", "given")
        ]
        rows.append(["Mean", *[""] * 4, *(f"{mean:.3f}" for mean in means)])
    header = ["Network", "Count / pieces", "Leiden's count", "Modularity", "Leiden's modularity"]
    header += ["ARI", "Leiden's ARI"]
    tables = [grid([*header, "ARI, count given"], rows)]
    rows = [
        [name, str(c["planted"]), str(c["ours"]["count"]), score(c["ours"], "nmi")]
        + [score(c, "best_level"), score(c["leiden"], "nmi"), score(c["infomap"], "nmi")]
        + [str(c["rewired"])]
        for name, c in cells("lfr")
    ]
    header = ["LFR mixing", "Planted", "Count", "NMI", "At the best level", "Leiden", "Infomap"]
    tables.append(grid([*header, "Count, rewired"], rows))
    rows = [
        [name, f"{c['edges']:,}", duration(c["ours"])]
        + [
            duration(c.get(method), c["ours"])
            for method in ("plm", "plain-plm", "leiden", "vectors")
        ]
        for name, c in cells("speed")
    ]
    header = ["Seconds", "Edges", "Ours", "PLM", "PLM, unrefined", "Leiden", "Ours, with vectors"]
    tables.append(grid(header, rows))
    rows = [
        [f"{c['edges']:,}", number(c["seconds"]), number(c["opening"])]
        + [number(1e6 * c["seconds"] / c["edges"]), gigabytes(c["peak"]), score(c, "nmi")]
        for _, c in cells("parquet")
    ]
    header = ["Parquet edges", "Seconds", "Of them opening", "µs an edge", "Peak, GB", "NMI"]
    tables.append(grid(header, rows))
    if cell := results.get("stars"):
        rows = [[f"{n:,}", number(t)] for n, t in zip(cell["nodes"], cell["seconds"], strict=True)]
        tables.append(grid(["Nodes of a star", "Seconds"], rows))
    rows = [
        [name, f"{c['nodes']:,}", *(f"{ratio:.2f}" for ratio in c["ratios"]), f"{c['slower']:.0f}×"]
        for name, c in cells("mesh")
    ]
    header = ["Cut over METIS's", "Nodes", *(f"{count} parts" for count in _PARTS), "CPU time"]
    return "\n\n".join([*tables, grid(header, rows)])
