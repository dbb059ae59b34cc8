"""The whole pipeline on handwritten digits, scored against their true labels."""

from argparse import Namespace
from pathlib import Path

import numpy as np

from bigspectral import datasets, metrics
from bigspectral.cli import outputs
from bigspectral.cli.arguments import scheduler, settings_of
from bigspectral.inputs import open_rows
from bigspectral.pipeline.model import Model
from bigspectral.pipeline.settings import Settings


def demo(args: Namespace) -> None:
    if args.data and args.name != "mnist":
        raise ValueError("--data is the folder of MNIST's files: bigspectral demo mnist --data DIR")
    folder = Path(args.output)
    data, result = folder / f"{args.name}.zarr", folder / f"{args.name}-result.zarr"
    page = folder / f"{args.name}-report.html"
    settings = Settings(**{"random_state": 0, **settings_of(args)}, n_clusters=10, store=result)
    if folder.exists():
        outputs.check_file(str(page), [], args.overwrite or outputs.is_finished(str(result)))
    if args.name == "mnist" and not args.data:
        outputs.say(args, "Loading MNIST, which is downloaded (11 MB) the first time.")
    images, truth = (
        datasets.load_mnist(args.data) if args.name == "mnist" else datasets.load_digits()
    )

    folder.mkdir(parents=True, exist_ok=True)
    if not data.exists():
        datasets.write_labelled(data, images, truth)
    rows = open_rows(data)
    if not np.array_equal(rows.read(0, len(images) + 1), images.reshape(len(images), -1)):
        raise ValueError(f"{data} holds other data. Remove it, or choose another folder with -o.")
    del images
    with scheduler(args.scheduler):
        model = Model.fit(rows, settings)
    fitted = model.result
    assert fitted.clustering is not None
    labels = fitted.clustering.labels

    outputs.say(args, f"{fitted.report!r}\n")
    print(metrics.confusion(truth, labels))
    print(f"\nAccuracy: {metrics.accuracy(truth, labels):.4f}", flush=True)
    if args.overwrite or not page.exists():
        outputs.write_page(model, page, args.overwrite, truth=truth, data=rows)
    print(f"Report:   {page}")
