"""The quality benchmark's suites: which sets each holds, and which methods run on them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks import quality_data as data
from benchmarks.quality_data import Case
from benchmarks.quality_ours import on_images, over_seeds, with_steadiness

FIELD_PEERS = ("k-means", "Leiden at k", "Leiden 1", "Leiden 0.3", "EVoC")
SHAPE_PEERS = ("scikit-learn", "k-means", "HDBSCAN", "Leiden")
CLASSIC_PEERS = ("scikit-learn", "k-means", "Leiden at k", "HDBSCAN", "Leiden")


@dataclass(frozen=True)
class Suite:
    #: The option that names its folder.
    folder: str
    sets: Callable[[Path], Iterable[Case]]
    peers: tuple[str, ...] = ()
    ours: Callable[[Case], dict[str, dict]] = over_seeds


_fields = partial(data.labelled_sets, kinds=data.FIELD_KINDS)
_shapes = partial(data.labelled_sets, kinds=["shapes"])

SUITES = {
    "field": Suite("data", _fields, FIELD_PEERS, with_steadiness),
    "further": Suite("further", _fields, FIELD_PEERS),
    "held": Suite("held", _fields, FIELD_PEERS),
    "held-unequal": Suite("held", lambda at: data.unequal_subsets(_fields(at)), FIELD_PEERS),
    "classic": Suite("data", partial(data.labelled_sets, kinds=data.CLASSIC_KINDS), CLASSIC_PEERS),
    "shapes": Suite("data", _shapes, SHAPE_PEERS),
    "further-shapes": Suite("further", _shapes, SHAPE_PEERS),
    "held-shapes": Suite("held", _shapes, SHAPE_PEERS),
    "generated": Suite("data", lambda _: data.generated_sets(100), SHAPE_PEERS),
    "moons": Suite("data", lambda _: data.touching_moons(), ours=partial(over_seeds, n_seeds=1)),
    "mnist": Suite("data", lambda at: [data.idx_images("MNIST", at / "mnist")], ours=on_images),
    "fashion": Suite("fashion", lambda at: [data.idx_images("Fashion-MNIST", at)], ours=on_images),
}
