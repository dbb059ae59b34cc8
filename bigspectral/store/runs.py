"""One run's use of a store: its claim, its seed and block count, and its keys."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from bigspectral.pipeline.result import Result
from bigspectral.pipeline.session import Session
from bigspectral.pipeline.settings import GRAPH_SETTINGS, RESULT_SETTINGS
from bigspectral.store.checkpoints import Checkpoints, make_key
from bigspectral.store.folder import Folder
from bigspectral.store.records import map_blocks

# A result this small is brought home from a cluster, so that it outlives the client.
_SMALL_RESULT_ROWS = 200_000


@dataclass
class Run:
    """The key of a run is a hash of its data and its settings, so stale work is never found."""

    session: Session
    folder: Folder | None
    key: str = ""
    seed: int = 0
    #: The block count of the first start, which a resumed run keeps.
    n_blocks: int | None = None
    #: The result, if the store already holds it.
    finished: Result | None = None

    @property
    def graph_steps(self) -> Checkpoints:
        return Checkpoints(
            self.session.engine, self.folder, make_key(self.key, self.seed, self.n_blocks)
        )

    @property
    def result_steps(self) -> Checkpoints:
        return self.graph_steps.narrowed(_chosen(self.session, RESULT_SETTINGS))

    @property
    def result_key(self) -> str:
        return make_key(self.key, _chosen(self.session, RESULT_SETTINGS))

    def fix_blocks(self) -> int:
        """Settle the block count, and drop whatever other runs left unfinished."""
        self.n_blocks = self.session.plan.n_blocks
        if self.folder is not None:
            from bigspectral.store.results import sweep

            self.folder.set_attributes(
                f"blocks/{self.key}.run", {"seed": self.seed, "n_blocks": self.n_blocks}
            )
            sweep(self.folder, [self.key, self.graph_steps.key, self.result_steps.key])
        return self.n_blocks

    def finish(self, result: Result) -> Result:
        """Publish the result, and return it in a form that outlasts the session."""
        if self.folder is None:
            is_small = (
                self.session.machine.workers and result.affinity.graph.n_rows < _SMALL_RESULT_ROWS
            )
            return map_blocks(result, self.session.engine.bring_home) if is_small else result
        from bigspectral.store.results import load_result, publish

        with self.session.engine.progress.stage("writing"):
            publish(result, self.graph_steps, self.result_steps, self.result_key, [self.key])
        is_in_memory = not self.session.machine.workers and self.session.plan.ceiling is None
        return result if is_in_memory else load_result(self.folder)


def _chosen(session: Session, names: tuple[str, ...]) -> dict[str, Any]:
    values = session.settings.to_dict()
    return {name: values[name] for name in names}


@contextmanager
def open_run(session: Session, folder: Folder | None, fingerprint: str) -> Iterator[Run]:
    settings = session.settings
    run = Run(session, folder, seed=settings.draw_seed())
    if folder is None:
        yield run
        return
    # Zarr is slow to import, and a fit with no store does without it.
    from bigspectral.store.results import finished_attributes, load_result, refuse_to_replace

    run.key = make_key(fingerprint, _chosen(session, (*GRAPH_SETTINGS, "random_state")))
    if (finished_attributes(folder) or {}).get("key") == run.result_key:
        session.engine.progress.say("The store already holds this result.")
        yield replace(run, finished=load_result(folder))
        return
    with folder.claim():
        if finished_attributes(folder) and not settings.overwrite:
            raise refuse_to_replace(folder)
        if first_start := folder.attributes(f"blocks/{run.key}.run"):
            run.seed, run.n_blocks = first_start["seed"], first_start["n_blocks"]
        yield run
