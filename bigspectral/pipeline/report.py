"""What a fit chose, measured and found."""

from dataclasses import asdict, dataclass, field
from typing import Any

_REGULARIZED = (
    "those of regularised degrees (regularization={:g}). With regularization=0, the second column "
    "of the embedding is a connected graph's plain Fiedler vector."
)


@dataclass(frozen=True, repr=False)
class Report:
    """The record of one fit. It prints as a short summary; `to_dict` holds everything."""

    n_rows: int
    n_features: int
    #: Rows left out for missing values, and rows that are copies or near-copies of another.
    n_omitted: int
    n_copies: int
    #: Arguments of `open_rows` for the input file; None for data in memory.
    source: dict[str, Any] | None
    columns: list[str] | None
    row_shape: list[int] | None
    map_shape: list[int] | None
    #: The settings as given, and the value taken for each that was "auto" or None.
    parameters: dict[str, Any]
    chosen: dict[str, Any]
    #: Sampled against exact search in the user's columns and metric; None if nothing was searched.
    neighbor_recall: float | None
    n_edges: int
    n_connected_components: int
    #: The largest components, at most 100.
    component_sizes: list[int]
    eigenvalues: list[float]
    #: Per eigenpair: the norm of (L − λD)v for unit v, and the estimated relative error of λ.
    residuals: list[float]
    eigenvalue_errors: list[float]
    eigen_iterations: int
    converged: bool
    #: Seconds per stage, in the order run.
    timings: dict[str, float]
    #: Peak resident bytes of this process.
    peak_memory: int
    plan: dict[str, Any]
    versions: dict[str, str]
    #: Empty after `SpectralEmbedding`, which stops before the labels.
    cluster_sizes: list[int] = field(default_factory=list)
    conductances: list[float] = field(default_factory=list)
    #: Of the clusters on the graph, before any outliers were dropped.
    modularity: float | None = None
    #: Under n_clusters="auto": {"n_clusters", "evidence"} for the best counts, best first.
    candidates: list[dict[str, Any]] = field(default_factory=list)
    #: After `--like`: each cluster's number in output files, and the first number never yet used.
    cluster_numbers: list[int] = field(default_factory=list)
    next_number: int = 0
    #: The counts at which the data show clusters, as in `hierarchy_.levels`.
    levels: list[int] = field(default_factory=list)
    #: If components were searched, the share of the neighbours among those that were found.
    projected_recall: float | None = None
    #: Whole sentences that the user should read, such as that no structure was found.
    notes: list[str] = field(default_factory=list)

    @property
    def n_clusters(self) -> int:
        return len(self.cluster_sizes)

    def to_dict(self) -> dict[str, Any]:
        """Every field, ready for `json.dumps`."""
        return {"n_clusters": self.n_clusters, **asdict(self)}

    def summary(self) -> list[tuple[str, str]]:
        """The headline facts as (name, text) pairs."""
        data = f"{self.n_rows:,} rows × {self.n_features:,} columns"
        if self.parameters["affinity"] == "precomputed":
            data = f"{self.n_rows:,} nodes"
        if self.n_omitted:
            data += f", {self.n_omitted:,} omitted"
        if self.n_copies:
            data += f", {self.n_copies:,} copies"
        lines = [("Data", data)]
        if self.cluster_sizes:
            lines.append(("Clusters", f"{self.n_clusters}, of sizes {_few(self.cluster_sizes)}"))
        if self.modularity is not None:
            lines.append(("Modularity", f"{self.modularity:.3f}"))
        if len(self.levels) > 1:
            lines.append(("Levels", _few(self.levels)))
        if runners_up := [c["n_clusters"] for c in self.candidates[1:]]:
            lines.append(("Other counts", _few(runners_up)))
        if self.neighbor_recall is not None:
            search = self.chosen["neighbor_search"]
            text = f"{search} search, recall {self.neighbor_recall:.3f}"
            if self.projected_recall is not None:
                kept = f"the {self.chosen['projection']} components kept to drop noise"
                text += f" in all columns, {self.projected_recall:.3f} in {kept}"
            lines.append(("Neighbours", text))
        components = self.n_connected_components
        plural = "s" * (components != 1)
        lines.append(("Graph", f"{self.n_edges:,} edges, {components:,} component{plural}"))
        if self.eigenvalues:
            error = f"error under {max(*self.eigenvalue_errors, 0.0001):.2%}"
            lines.append(("Eigenvalues", f"{_few(self.eigenvalues, '.3g')}; {error}"))
            if tau := self.chosen.get("regularization"):
                lines.append(("Eigenvectors", _REGULARIZED.format(tau)))
        stages = ", ".join(f"{name} {seconds:.1f}" for name, seconds in self.timings.items())
        lines.append(("Time", f"{sum(self.timings.values()):.1f} s ({stages})"))
        lines.append(("Peak memory", f"{self.peak_memory / 1e9:.2f} GB"))
        return lines + [("Note", note) for note in self.notes]

    def __repr__(self) -> str:
        return "\n".join(f"{name:<13}{text}" for name, text in self.summary())


def _few(values: list, style: str = ",") -> str:
    shown = [format(value, style) for value in values]
    return " ".join(shown if len(shown) <= 10 else [*shown[:7], "…", *shown[-2:]])
