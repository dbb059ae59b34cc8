"""One run's use of a store: its claim, its seed, and its keys."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from bigspectral.blocks import map_blocks
from bigspectral.blocks.stored import DamagedError
from bigspectral.inputs.rows import Rows
from bigspectral.pipeline.ids import Ids
from bigspectral.pipeline.result import Result
from bigspectral.pipeline.session import Session
from bigspectral.pipeline.settings import GRAPH_SETTINGS, RESULT_SETTINGS
from bigspectral.store.checkpoints import Checkpoints, make_key
from bigspectral.store.folder import Folder
from bigspectral.store.handover import HandedOver
from bigspectral.store.schema import FORMAT_VERSION
from bigspectral.store.steps import is_sound, step_group

# A result this small is brought home from a cluster, so that it outlives the client.
_SMALL_RESULT_ROWS = 200_000


@dataclass
class Run:
    """The key of a run is a hash of its data and its settings, so stale work is never found."""

    session: Session
    folder: Folder | None
    key: str = ""
    seed: int = 0
    #: The result, if the store already holds it.
    finished: Result | None = None
    ids: Ids | None = None

    @property
    def graph_steps(self) -> Checkpoints:
        return Checkpoints(self.session.engine, self.folder, make_key(self.key, self.seed))

    @property
    def result_steps(self) -> Checkpoints:
        return self.graph_steps.narrowed(_chosen(self.session, RESULT_SETTINGS))

    @property
    def result_key(self) -> str:
        return make_key(self.key, _chosen(self.session, RESULT_SETTINGS))

    def begin(self) -> None:
        """Once the job is known to fit, keep its seed and drop what other runs left unfinished."""
        if self.folder is not None:
            from bigspectral.store.results import sweep

            first_start = step_group(self.folder, f"{self.key}.run")
            first_start.write({}, seed=self.seed)
            sweep(self.folder, [self.key, self.graph_steps.key, self.result_steps.key])
            self._drop_damaged_work(self.folder)

    def _drop_damaged_work(self, folder: Folder) -> None:
        """Later steps were made from earlier ones, so damage to any makes the run start over."""
        from bigspectral.store.results import result_steps

        engine, current = self.session.engine, result_steps(folder)
        keys = self.graph_steps.key, self.result_steps.key
        own = [step for step in folder.steps() if step.startswith(keys)]
        written = [step for step in own if step_group(folder, step).exists()]
        if damaged := {step for step in written if not is_sound(engine, folder, step)}:
            engine.progress.say("A checkpoint is damaged, so the run starts over.")
            spared = current if damaged.isdisjoint(current) else []
            folder.remove_steps(lambda step: step in own and step not in spared)

    @contextmanager
    def handing_over(self, rows: Rows) -> Iterator[Rows]:
        """The rows, in a form that spares each worker of a cluster parsing them again."""
        is_parsed = rows.is_parsed and rows.nnz is None
        if self.folder is None or not (is_parsed and self.session.machine.workers):
            yield rows
            return
        yield HandedOver(rows, self.folder, prefix := f"{self.key}.input")
        self.folder.remove_steps(lambda step: step.startswith(prefix))

    def finish(self, result: Result) -> Result:
        """Publish the result, and return it in a form that outlasts the session."""
        if self.folder is None:
            is_small = (
                self.session.machine.workers and result.affinity.graph.n_rows < _SMALL_RESULT_ROWS
            )
            result = map_blocks(result, self.session.engine.bring_home) if is_small else result
            return replace(result, ids=self.ids)
        from bigspectral.store.results import load_result, publish

        result = replace(result, ids=self.ids)
        with self.session.engine.progress.stage("writing"):
            publish(
                result, self.graph_steps, self.result_steps, self.result_key, [f"{self.key}.run"]
            )
        is_in_memory = not self.session.machine.workers and self.session.plan.ceiling is None
        return result if is_in_memory else load_result(self.folder)


def _chosen(session: Session, names: tuple[str, ...]) -> dict[str, Any]:
    values = session.settings.to_dict()
    return {name: values[name] for name in names}


@contextmanager
def open_run(
    session: Session, folder: Folder | None, fingerprint: str, ids: Ids | None
) -> Iterator[Run]:
    settings, engine = session.settings, session.engine
    run = Run(session, folder, seed=settings.draw_seed(), ids=ids)
    if folder is None:
        yield run
        return
    # Zarr is slow to import, and a fit with no store does without it.
    from bigspectral.store import results

    graph_settings = _chosen(session, (*GRAPH_SETTINGS, "random_state"))
    run.key = make_key(FORMAT_VERSION, fingerprint, ids and ids.digest, graph_settings)
    is_finished = (results.finished_attributes(folder) or {}).get("key") == run.result_key
    if is_finished and (not settings.overwrite or results.is_intact(engine, folder)):
        engine.progress.say("The store already holds this result.")
        yield replace(run, finished=results.load_result(folder))
        return
    with folder.claim():
        is_other = (folder.attributes() or {}).get("key", run.result_key) != run.result_key
        if is_other and not settings.overwrite:
            raise results.refuse_to_replace(folder)
        with suppress(DamagedError):
            run.seed = step_group(folder, f"{run.key}.run").record["seed"]
        yield run
