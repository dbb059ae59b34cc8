"""Progress bars, log lines and the time per stage."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event

logger = logging.getLogger("bigspectral")

_BAR = "{desc:<10} {bar:24} {elapsed}{postfix}"


class Progress(event.Listener):
    """One bar per stage, which fills once for each pass over the blocks."""

    def __init__(self, verbose: bool = False) -> None:
        self.verbose = verbose
        self.timings: dict[str, float] = {}
        self._bar: Any = None
        self._compiling = False

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        if self.verbose:
            from tqdm.auto import tqdm

            pause = 0.1 if sys.stderr.isatty() else 5
            self._bar = tqdm(desc=name, total=1, bar_format=_BAR, mininterval=pause, miniters=0)
        start = time.perf_counter()
        try:
            with event.install_listener("numba:compile", self):
                yield
            self.step("", 1, 1)
        finally:
            self.timings[name] = self.timings.get(name, 0) + time.perf_counter() - start
            if self._bar is not None:
                self._bar.close()
                self._bar = None
        logger.info("%s took %.2f s", name, self.timings[name])

    def step(self, name: str, done: int, total: int) -> None:
        if self._bar is not None:
            self._bar.total, self._bar.n = total, done
            self._bar.set_postfix_str(name and f"{name} {done}/{total}", refresh=False)
            self._bar.update(0)

    def say(self, message: str) -> None:
        logger.info(message)
        if self.verbose:
            from tqdm.auto import tqdm

            tqdm.write(message, file=sys.stderr)

    def on_start(self, _: event.Event) -> None:
        if not self._compiling:
            self._compiling = True
            self.say("Compiling kernels for this machine: a one-time cost, cached for later runs.")

    def on_end(self, _: event.Event) -> None:
        pass
