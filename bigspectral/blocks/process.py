"""What this process uses and may use: memory, cores and BLAS threads."""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import psutil
import scipy.linalg  # noqa: F401  Its BLAS must be loaded before the controller looks for it.
from threadpoolctl import ThreadpoolController

_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
#: The files that limit memory, and what counts against each that the system cannot reclaim.
_MEMORY_LIMITS = {
    "memory.max": ("anon", "shmem"),
    "memory.high": ("anon", "shmem"),
    "memory.limit_in_bytes": ("total_rss", "total_shmem"),
}
_DASK_TRIM = "65536"
#: M_TRIM_THRESHOLD and M_MMAP_THRESHOLD, as high as glibc would raise them by itself.
_GLIBC_THRESHOLDS = {-1: 1 << 26, -3: 1 << 25}
# As often as Dask looks.
_WATCH_SECONDS = 0.1


def resident() -> int:
    """Bytes resident now."""
    return psutil.Process().memory_info().rss


def peak_resident() -> int:
    """The most bytes that this process has had resident."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    if sys.platform == "linux":
        # getrusage would report the parent's peak after a fork and exec.
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def release_freed() -> None:
    """Hand freed memory back to the system, which glibc otherwise keeps per thread."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)


@cache
def reuse_freed(limit: float) -> None:
    """In a Dask worker, keep freed memory for the next array, unless it is near its limit.

    Dask has glibc hand back every array as it is freed, and the page faults cost a third of a fit.
    """
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") != _DASK_TRIM or sys.platform != "linux":
        return
    for option, size in _GLIBC_THRESHOLDS.items():
        ctypes.CDLL(None).mallopt(option, size)

    def watch() -> None:
        # Dask spills until this share is resident, which must then fall even between tasks.
        while True:
            time.sleep(_WATCH_SECONDS)
            if resident() > 0.6 * limit:
                release_freed()

    threading.Thread(target=watch, name="bigspectral memory", daemon=True).start()


def free_memory() -> int:
    """Bytes that this process could still take from its machine, containers and batch job."""
    free = [psutil.virtual_memory().available]
    for folder in _cgroup_folders("memory"):
        for name, uses in _MEMORY_LIMITS.items():
            if (limit := _read(folder / name).strip()).isdigit():
                stat = dict(line.split() for line in _read(folder / "memory.stat").splitlines())
                taken = sum(int(stat.get(use, 0)) for use in uses) or resident()
                free.append(int(limit) - taken)
    per_cpu = int(os.environ.get("SLURM_MEM_PER_CPU", 0))
    if mebibytes := int(os.environ.get("SLURM_MEM_PER_NODE", 0)) or per_cpu * (_slurm_cpus() or 1):
        free.append(mebibytes * 2**20 - resident())
    return min(free)


def usable_cores() -> int:
    """Cores granted by CPU affinity, cgroup quotas and SLURM."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = [len(affinity(0)) if affinity else os.cpu_count() or 1]
    for folder in _cgroup_folders("cpu"):
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        quota = [word for name in names for word in _read(folder / name).split()]
        if len(quota) == 2 and quota[0].isdigit():
            cores.append(-(-int(quota[0]) // int(quota[1])))
    return max(1, min(*cores, _slurm_cpus() or cores[0]))


def _slurm_cpus() -> int:
    return int(os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or 0)


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's cgroup and all its parents, any of which may set the binding limit.

    Dask's own helpers look at no parent, which is where SLURM and systemd set theirs.
    """
    for line in _read(_OWN_CGROUPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (_CGROUPS / controllers / part for part in (own, *own.parents))


def _read(path: Path) -> str:
    return path.read_text() if os.access(path, os.R_OK) else ""


_blas_lock = threading.Lock()
_blas_users = 0
_blas_limit: Any = None
_controller = cache(ThreadpoolController)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread: parallelism comes from blocks, and two pools fight.

    The setting is process-wide, so it is restored only when the last concurrent fit ends.
    """
    global _blas_users, _blas_limit
    with _blas_lock:
        if not _blas_users:
            _blas_limit = _controller().limit(limits=1, user_api="blas")
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limit.restore_original_limits()
