"""Fresh processes, their clocks and their peak memory."""

import json
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

# A call is repeated, for its best time, until the repeats reach either of these.
_MOST_REPEATS = 9
_REPEAT_SECONDS = 1.5

_COMMAND = """
import sys
from bigspectral.cli import main
code = main()
print(open("/proc/self/status").read(), file=sys.stderr)
sys.exit(code)
"""


def peak_memory(status: str | None = None) -> int:
    """The kernel's high-water mark in bytes, of this process or from another's status."""
    status = status or Path("/proc/self/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[-1]) * 1024


def timed(call: Callable[[], Any], limit: float = 0, repeat: bool = True) -> tuple[Any, dict]:
    """The quickest call's value and `seconds`, and the `peak` after the first call.

    The kernel ends the process if the first call lasts `limit` seconds, whatever code it is in.
    """
    runs: list[tuple[float, Any]] = []
    signal.setitimer(signal.ITIMER_REAL, limit)
    for number in range(_MOST_REPEATS if repeat else 1):
        began = time.perf_counter()
        value = call()
        runs.append((time.perf_counter() - began, value))
        if number == 0:
            signal.setitimer(signal.ITIMER_REAL, 0)
            peak = peak_memory()
        if sum(seconds for seconds, _ in runs) > _REPEAT_SECONDS:
            break
    seconds, value = min(runs, key=lambda run: run[0])
    return value, {"seconds": seconds, "peak": peak, "repeats": len(runs)}


def isolated(function: Callable, *args: Any, env: dict | None = None, **options: Any) -> Any:
    """Call a function in a new process. One that `timed` stops at `limit` gives a bound."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_serve, args=(sender, function, args, options))
    # From its very start, since it imports the function's modules before it runs anything.
    with patch.dict(os.environ, env or {}):
        child.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        child.join()
        if child.exitcode == -signal.SIGALRM:
            return {"seconds": options["limit"], "stopped": True}
        raise RuntimeError(f"{function.__name__} ended with status {child.exitcode}") from None
    finally:
        child.kill()
        child.join()


def _serve(sender: Any, function: Callable, args: tuple, options: dict) -> None:

    warnings.simplefilter("ignore")
    sender.send(function(*args, **options))


def command_line(*words: Any, env: dict | None = None) -> tuple[dict, dict]:
    """The JSON report of `bigspectral WORDS`, and the figures of its whole process."""
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", _COMMAND, *map(str, words), "--json"],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(f"Status {done.returncode}: {done.stderr.split('Name:')[0][-2000:]}")
    return json.loads(done.stdout), {
        "seconds": time.perf_counter() - began,
        "peak": peak_memory(done.stderr),
        "compiled": "Compiling kernels" in done.stderr,
    }
