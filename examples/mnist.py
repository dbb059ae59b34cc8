"""All 70,000 MNIST digits in ten clusters, with default settings and without their labels.

python examples/mnist.py [MNIST_FOLDER] [OUTPUT_FOLDER]

With no folder, MNIST is downloaded once.
"""

import sys
from pathlib import Path

from matplotlib.figure import Figure

from bigspectral import SpectralClustering, datasets, metrics, plot


def main(folder: str | None = None, output: str = "mnist") -> None:
    images, truth = datasets.load_mnist(folder)
    model = SpectralClustering(n_clusters=10, random_state=0).fit(images)
    print(model.report_)
    print(f"Accuracy     {metrics.accuracy(truth, model.labels_):.4f}")

    Path(output).mkdir(parents=True, exist_ok=True)
    figure = Figure((13, 4.3), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=(1, 2.1))
    plot.embedding(model, left.add_subplot(projection="3d"))
    plot.cluster_montages(model, right, data=images)
    figure.savefig(Path(output, "mnist.png"))
    plot.write_report(model, Path(output, "report.html"), truth=truth, data=images)
    print(f"The picture and the report are in {output}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
