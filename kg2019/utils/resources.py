"""CPU and memory limits of this process. Library thread pools ignore cgroup quotas, so this module reads them."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kg2019.errors import UserError

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_core_limits: list[int] = []


def get_core_count() -> int:
    return min([os.process_cpu_count() or 1, *_read_cpu_quotas(), *_core_limits])


@contextmanager
def limit_core_count(threads: int | None) -> Iterator[None]:
    """Cap `get_core_count()` at `threads` in this process, within the block. None sets no further limit."""
    _core_limits.append(limit := resolve_thread_count(threads))
    try:
        yield
    finally:
        _core_limits.remove(limit)


def resolve_thread_count(threads: int | None) -> int:
    if threads is not None and (not isinstance(threads, int) or threads < 1):
        raise UserError(f"threads (--threads) must be a positive integer; got {threads!r}.")
    return threads or get_core_count()


def get_memory_limit() -> float:
    """Return the memory limit in bytes, or infinity if the system reports none."""
    limits = [_read_tokens(group / "memory.max") for group in _list_cgroups()]
    limits.append(_read_tokens(_CGROUP_ROOT / "memory/memory.limit_in_bytes"))
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else math.inf
    return min([total, *(int(limit[0]) for limit in limits if limit and limit[0].isdigit())])


def has_bfloat16() -> bool:
    return not {"avx512_bf16", "amx_bf16"}.isdisjoint(_read_tokens(Path("/proc/cpuinfo")))


def _list_cgroups() -> list[Path]:
    """Return the directories of this process's cgroup (v2) and its ancestors."""
    leaf = next((Path(line[4:]) for line in _read_tokens(Path("/proc/self/cgroup")) if line.startswith("0::/")), Path())
    return [_CGROUP_ROOT / group for group in (leaf, *leaf.parents)]


def _read_cpu_quotas() -> list[int]:
    """Return the CPU quotas, in cores, of the v2 cgroups and the v1 root cgroup."""
    limits = [_read_tokens(group / "cpu.max") for group in _list_cgroups()]
    limits.append(
        _read_tokens(_CGROUP_ROOT / "cpu/cpu.cfs_quota_us") + _read_tokens(_CGROUP_ROOT / "cpu/cpu.cfs_period_us")
    )
    return [math.ceil(int(limit[0]) / int(limit[1])) for limit in limits if len(limit) == 2 and limit[0].isdigit()]


def _read_tokens(path: Path) -> list[str]:
    try:
        return path.read_text("utf-8", "replace").split()
    except OSError:
        return []
