"""A fit on a local Dask cluster of two worker processes. Needs the `cluster` extra.

python examples/dask_cluster.py [N_ROWS] [OUTPUT_FOLDER]

For a cluster that is already running, replace the client by `Client("tcp://HOST:8786")`.
"""

import sys
from pathlib import Path

import dask.array as da
from distributed import Client

from bigspectral import SpectralClustering, datasets, metrics


def main(n_rows: int | str = 500_000, output: str = "dask-cluster") -> None:
    data = Path(output, f"moons-{n_rows}.zarr")
    if not data.exists():
        data.parent.mkdir(parents=True, exist_ok=True)
        datasets.write_moons(data, int(n_rows))
    # Any Dask array will do. A path works too, if the workers can open it.
    points = da.from_zarr(data, component="X")

    with Client(n_workers=2, threads_per_worker=1, memory_limit="2GB", dashboard_address=None):
        # The store lets a stopped run resume, and keeps the graph once the cluster has closed.
        store = Path(output, f"result-{n_rows}.zarr")
        model = SpectralClustering(2, store=store, random_state=0, verbose=True).fit(points)

    print(model.report_)
    print(f"Workers      {model.report_.plan['n_workers']}")
    print(f"Accuracy     {metrics.accuracy(datasets.read_truth(data), model.labels_):.4f}")


# Worker processes import this file again, and must not start a cluster of their own.
if __name__ == "__main__":
    main(*sys.argv[1:])
