"""The options of a run, and where its results go."""

import json
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Bench:
    work: Path
    mnist: Path | None
    embeddings: Path | None
    intents: Path | None
    networks: Path | None
    peers: list[str]
    stop_at: float
    scale: float

    @property
    def home(self) -> Path:
        """Holds the results and the docs. A scaled-down trial must not replace the real ones."""
        return ROOT if self.scale == 1 else self.work

    def rows(self, n_rows: int) -> int:
        return max(round(n_rows * self.scale), min(n_rows, 1000))

    def peer_limit(self, our_seconds: float) -> float:
        return min(max(self.stop_at * our_seconds, 2), 600)

    def results(self, suite: str) -> dict[str, dict]:
        path = self._file(suite)
        return json.loads(path.read_text()) if path.exists() else {}

    def record(self, suite: str, cell: str, figures: dict) -> None:
        """Merge, so that a peer left out of this run keeps its earlier figures."""
        results = self.results(suite)
        results[cell] = results.get(cell, {}) | figures
        self._file(suite).parent.mkdir(parents=True, exist_ok=True)
        self._file(suite).write_text(json.dumps(results, indent=1) + "\n")

    def _file(self, suite: str) -> Path:
        return self.home / "benchmarks" / "results" / f"{suite}.json"
