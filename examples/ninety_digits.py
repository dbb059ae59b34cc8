"""Ninety digits: Jeff Fessler's demonstration of spectral clustering, and then our defaults.

python examples/ninety_digits.py [MNIST_FOLDER] [OUTPUT_FOLDER]

With no folder, MNIST is downloaded once.
"""

import sys
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib import pyplot

from bigspectral import SpectralClustering, datasets, metrics, plot

DIGITS = (0, 1, 3)
EACH = 30
SIGMA = 1 / 4


def load(folder: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The first training images of each digit, from 0 to 1, without their top row."""
    images, truth = datasets.load_mnist(folder, subset="train")
    chosen = np.concatenate([np.flatnonzero(truth == digit)[:EACH] for digit in DIGITS])
    return images[chosen, 1:] / 255, truth[chosen]


def textbook(images: np.ndarray, n_clusters: int) -> SpectralClustering:
    """The full Gaussian graph, the first eigenvectors of L_rw, and k-means++ on their rows."""
    gamma = 1 / (images[0].size * SIGMA**2)
    return SpectralClustering(
        n_clusters, affinity="rbf", gamma=gamma, assign_labels="kmeans", random_state=0
    ).fit(images)


def main(folder: str | None = None, output: str = "ninety_digits") -> None:
    images, truth = load(folder)
    Path(output).mkdir(parents=True, exist_ok=True)

    def save(name: str, drawn) -> None:
        drawn.figure.savefig(Path(output, f"{name}.png"))
        pyplot.close(drawn.figure)

    def describe(title: str, name: str, model: SpectralClustering) -> None:
        print(f"\n{title}\nCluster sizes: {model.report_.cluster_sizes}")
        if hasattr(model, "inertia_"):
            print(f"k-means cost: {model.inertia_:.5f}")
        print(metrics.confusion(truth, model.labels_))
        print(f"Accuracy: {metrics.accuracy(truth, model.labels_):.3f}")
        save(f"{name}_clusters", plot.cluster_montages(model, data=images, count=len(images)))
        save(f"{name}_confusion", plot.confusion(model, truth))

    model = textbook(images, 3)
    degrees, rows = model.affinity_matrix_.sum(axis=1), plot.subsample(model)
    print("Degrees:", np.array2string(degrees, formatter={"all": "{:7.6g}".format}), sep="\n")
    print("Eigenvalues:", *(f"{value:.6g}" for value in rows.eigenvalues[:5]))
    first = model.embedding_[:, 0]
    print(f"First eigenvector: from {first.min():.6f} to {first.max():.6f}; 1/√90 = {90**-0.5:.6f}")
    save("images", plot.montage(model, data=images))
    for view in (plot.affinity, plot.laplacian, plot.eigenvalues):
        save(view.__name__, view(rows))

    describe("The textbook method, K = 3", "k3", model)
    describe("The textbook method, K = 9", "k9", model.recluster(9))
    describe("Our defaults, K = 3", "defaults", SpectralClustering(3, random_state=0).fit(images))

    versions = model.report_.versions | {"matplotlib": matplotlib.__version__}
    print("\nVersions:", ", ".join(f"{name} {number}" for name, number in versions.items()))
    print(f"The pictures are in {output}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
