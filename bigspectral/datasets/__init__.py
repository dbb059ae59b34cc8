"""Labelled data: two sets of digits, and generators that write any number of rows to Zarr."""

from bigspectral.datasets.digits import load_digits, load_mnist
from bigspectral.datasets.generators import (
    write_blobs,
    write_circles,
    write_moons,
    write_spirals,
    write_warped_digits,
)
from bigspectral.datasets.storage import read_truth, write_labelled

__all__ = [
    "load_digits",
    "load_mnist",
    "read_truth",
    "write_blobs",
    "write_circles",
    "write_labelled",
    "write_moons",
    "write_spirals",
    "write_warped_digits",
]
