"""Segments of a photograph: every pixel is a row, with its colour and its position as columns.

python examples/image_pixels.py [IMAGE] [N_SEGMENTS] [OUTPUT.png]

With no image, it takes the flower that comes with scikit-learn.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from sklearn.datasets import load_sample_image

from bigspectral import SpectralClustering, open_rows, plot

# Crossing the whole picture counts as much as this share of one colour channel's range.
POSITION_WEIGHT = 1.0


def main(
    file: str | None = None, n_segments: int | str = 4, output: str = "segments.png"
) -> np.ndarray:
    photo = np.asarray(Image.open(file).convert("RGB")) if file else load_sample_image("flower.jpg")
    positions = np.indices(photo.shape[:2]) / max(photo.shape[:2])
    cube = np.dstack([photo / 255, *(POSITION_WEIGHT * positions)]).astype(np.float32)

    pixels = open_rows(cube, feature_axis=2)
    model = SpectralClustering(int(n_segments), random_state=0).fit(pixels)
    print(model.report_)

    figure = Figure((11, 4.3), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.imshow(photo)
    left.set_axis_off()
    plot.label_map(model, right)
    figure.savefig(output)
    print(f"The picture is in {output}.")
    return model.labels_.reshape(pixels.map_shape)


if __name__ == "__main__":
    main(*sys.argv[1:])
