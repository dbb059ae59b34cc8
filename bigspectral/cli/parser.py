"""The commands and their options. Values are checked by the library, not here."""

import json
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from typing import Any, NoReturn

from bigspectral import __version__
from bigspectral.pipeline.settings import CHOICES, Settings


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"bigspectral: error: {message}. See '{self.prog} --help'.\n")


def _number_or_word(text: str) -> Any:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            pass
    return None if text.lower() == "none" else text


def _counts(text: str) -> list[int] | str:
    counts = [part.strip() for part in text.split(",")]
    if text != "auto" and not all(part.isdecimal() and int(part) for part in counts):
        raise ArgumentTypeError(f"expected auto, or counts such as 10,50,200; got {text!r}")
    return text if text == "auto" else sorted({int(part) for part in counts})


def _json_object(text: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except ValueError, TypeError:
        # Not quoting the text, which may hold credentials.
        raise ArgumentTypeError('expected a JSON object such as {"anon": true}') from None


#: The estimator's parameters by topic: the placeholder (None for a choice or a switch) and help.
_SETTINGS: dict[str, dict[str, tuple[str | None, str]]] = {
    "clusters": {
        "n_clusters": ("N", "how many clusters, or auto"),
        "max_clusters": ("N", "the most that auto may give"),
        "max_cluster_size": ("N", "the most rows in a cluster"),
        "assign_labels": (None, "how clusters are made from the graph"),
        "outliers": (None, "drop gives outliers the label -1"),
    },
    "graph": {
        "affinity": (None, "the kind of graph"),
        "n_neighbors": ("N", "neighbours per row, or auto"),
        "metric": ("NAME", "euclidean, cosine, haversine, manhattan, jaccard and others"),
        "standardize": (None, "scale columns to unit variance, if their units differ"),
        "nan_policy": (None, "omit gives rows with missing values the label -1"),
        "weights": (None, "edge weights"),
        "gamma": ("X", "coefficient of Gaussian weights; by default from the data"),
        "epsilon": ("X", "radius of the epsilon graph; by default from the data"),
        "neighbor_search": (None, "how neighbours are found"),
        "projection": ("N", "principal components to search on, auto or none"),
    },
    "spectrum": {
        "n_components": (
            "N",
            "eigenpairs to keep; by default one a cluster up to 64; 0 for labels only",
        ),
        "regularization": ("X", "share of the mean degree added to every degree"),
        "eigen_tol": ("X", "relative accuracy of the eigenvalues"),
    },
    "running": {
        "random_state": ("S", "seed, for labels that can be reproduced"),
        "memory_limit": ("SIZE", "ceiling on resident memory, such as 4GB"),
        "n_jobs": ("N", "threads; by default all cores"),
    },
}
_ALIASES = {"n_clusters": ["-k"], "random_state": ["--seed"]}


def _add_setting(group: Any, name: str, **overrides: Any) -> None:
    metavar, text = next(topic[name] for topic in _SETTINGS.values() if name in topic)
    default = getattr(Settings, name)
    details: dict[str, Any] = {"metavar": metavar, "type": _number_or_word}
    if name in CHOICES:
        details = {"choices": CHOICES[name], "metavar": "NAME"}
        text += ": " + ", ".join(CHOICES[name])
    elif default is False:
        details = {"action": "store_true"}
    if default and not overrides:
        text += f" (default: {default})"
    flags = [*_ALIASES.get(name, []), "--" + name.replace("_", "-")]
    group.add_argument(*flags, dest=name, default=SUPPRESS, help=text, **details, **overrides)


def _add_selection(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("input").add_argument
    add("--key", help="the array to read, such as obsm/X_pca")
    add("--columns", nargs="+", action="extend", metavar="A,B", help="the columns to use")
    add("--exclude", nargs="+", action="extend", metavar="A,B", help="the columns to leave out")
    add("--id-column", metavar="NAME", help="the column that names the rows")
    add("--feature-axis", metavar="AXIS", help="a cube's axis of bands, or several: time,band")
    add("--header", action=BooleanOptionalAction, help="whether the first row names the columns")
    add("--transpose", action="store_true", default=None, help="cluster the columns")
    add("--storage-options", type=_json_object, metavar="JSON", help="fsspec's options for a URL")


def _add_edges(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("networks").add_argument
    add("--edges", action="store_true", help="the input is an edge list, or a network's matrix")
    add("--source-column", metavar="NAME", help="one end of each edge")
    add("--target-column", metavar="NAME", help="the other end")
    add("--weight-column", metavar="NAME", help="the edges' weights, or none")


def _add_running(parser: ArgumentParser, *settings: str) -> None:
    group = parser.add_argument_group("running")
    for name in (*settings, "memory_limit", "n_jobs"):
        _add_setting(group, name)
    group.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    group.add_argument("-q", "--quiet", action="store_true", help="no progress and no summary")
    group.add_argument("--verbose", dest="quiet", action="store_false", help="the default")


def _add_overwrite(group: Any) -> None:
    group.add_argument("--overwrite", action="store_true", help="replace earlier output")


def _add_labels(group: Any, required: bool = False) -> None:
    text = (
        "write .npy; a .csv, .tsv or .parquet table of id, label and confidence; a .nc or .tif map"
    )
    group.add_argument("--labels", metavar="FILE", required=required, help=text)


def _add_summary(group: Any) -> None:
    text = "write what each cluster is, as .csv, .tsv or .parquet"
    group.add_argument("--summary", metavar="FILE", help=text)
    text = "the column of texts, for keywords and examples in the summary and the report"
    group.add_argument("--text-column", metavar="NAME", help=text)


def _add_results(parser: ArgumentParser) -> Any:
    group = parser.add_argument_group("output")
    text = "the Zarr store for checkpoints and the result"
    group.add_argument("-o", "--output", "--store", metavar="RESULT.zarr", help=text)
    _add_labels(group)
    text = "more columns in the label table: one for each of these counts, or auto"
    group.add_argument("--levels", type=_counts, metavar="10,50", help=text)
    group.add_argument("--report", metavar="FILE", help="write an HTML report")
    _add_summary(group)
    text = "keep the numbers of the clusters that continue those of this result"
    group.add_argument("--like", metavar="OLD.zarr", help=text)
    text = "with --like, write a table of what continued, split, merged, appeared or vanished"
    group.add_argument("--changes", metavar="FILE", help=text)
    group.add_argument("--json", action="store_true", help="print the report as JSON")
    _add_overwrite(group)
    return group


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog="bigspectral",
        description="Spectral clustering of data too big for other tools.",
        epilog="Try it with: bigspectral demo",
    )
    parser.add_argument("--version", action="version", version=f"bigspectral {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str, usage: str) -> ArgumentParser:
        return commands.add_parser(
            name,
            help=text,
            description=f"{text[0].upper()}{text[1:]}.",
            usage=f"bigspectral {name} {usage} [options]",
            allow_abbrev=False,
        )

    formats = "a path or URL: Zarr, HDF5, .h5ad, netCDF, .npy, .npz, .mtx, Parquet, CSV and more"
    result = {"metavar": "RESULT.zarr", "help": "a result of cluster or recluster"}

    cluster = command("cluster", "cluster the rows of a file", "INPUT [-k N] -o RESULT.zarr")
    cluster.add_argument("input", metavar="INPUT", help=formats)
    text = "print the plan for memory and disk, and stop"
    _add_results(cluster).add_argument("--dry-run", action="store_true", help=text)
    _add_selection(cluster)
    _add_edges(cluster)
    for topic in ("clusters", "graph", "spectrum"):
        group = cluster.add_argument_group(topic)
        for name in _SETTINGS[topic]:
            _add_setting(group, name)
    _add_running(cluster, "random_state")

    text = "find another number of clusters in the same graph"
    recluster = command("recluster", text, "RESULT.zarr -k N -o OTHER.zarr")
    recluster.add_argument("result", **result)  # type: ignore[arg-type]
    _add_setting(recluster, "n_clusters", required=True)
    _add_results(recluster)
    _add_running(recluster)

    predict = command("predict", "label new rows", "RESULT.zarr INPUT --labels FILE")
    predict.add_argument("result", **result)  # type: ignore[arg-type]
    predict.add_argument("input", metavar="INPUT", help=formats)
    _add_labels(predict, required=True)
    _add_overwrite(predict)
    _add_selection(predict)
    _add_running(predict, "nan_policy")

    report = command("report", "write a result's HTML report", "RESULT.zarr -o report.html")
    report.add_argument("result", **result)  # type: ignore[arg-type]
    report.add_argument("-o", "--output", metavar="FILE", required=True, help="the page to write")
    report.add_argument("--truth", metavar="FILE", help="true labels in row order, for scores")
    report.add_argument("--truth-key", metavar="NAME", help="their array or column in that file")
    _add_summary(report)
    _add_overwrite(report)

    explore = command("explore", "open the interactive explorer", "[INPUT or RESULT.zarr]")
    text = "a file or a result to take a sample of; by default, built-in data"
    explore.add_argument("input", metavar="INPUT", nargs="?", help=text)
    explore.add_argument("--save", metavar="FILE", help="write the picture; needs no display")
    _add_overwrite(explore)
    _add_selection(explore)

    demo = command("demo", "cluster handwritten digits and score the result", "[digits | mnist]")
    text = "digits come with scikit-learn; mnist is downloaded once (default: digits)"
    demo.add_argument("name", nargs="?", choices=["digits", "mnist"], default="digits", help=text)
    demo.add_argument("--data", metavar="DIR", help="a folder that holds MNIST's four files")
    text = "where to write (default: %(default)s)"
    demo.add_argument("-o", "--output", metavar="DIR", default="bigspectral-demo", help=text)
    _add_overwrite(demo)
    _add_running(demo, "random_state")
    return parser
