"""Chunks of work on a thread pool. Kernels are serial and release the GIL, so any thread may call them."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock, local
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from mrfviewer.core.progress import Progress, silent

Item = TypeVar("Item")
Result = TypeVar("Result")

_this_thread = local()


def thread_count() -> int:
    """The cores this process may use; `MRFVIEWER_THREADS` overrides it."""
    if getattr(_this_thread, "in_pool", False):
        return 1
    if (asked := os.environ.get("MRFVIEWER_THREADS", "")).isdigit():
        return max(1, int(asked))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def chunks(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def stream(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield `work(item)` in order, with only a few results in flight at a time."""
    threads = min(thread_count(), len(items))
    with one_blas_thread():
        if threads <= 1:
            yield from map(work, items)
            return
        pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_this_thread, "in_pool", True))
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(work, item))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def run(
    work: Callable[[Item], Result], items: Sequence[Item], progress: Progress = silent, stage: str = ""
) -> list[Result]:
    """`work(item)` for every item, in order, reporting after each."""
    progress(stage, 0.0)
    results = []
    for result in stream(work, items):
        results.append(result)
        progress(stage, len(results) / len(items))
    return results


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy brings a BLAS of its own, which has to be loaded to be found.

    return ThreadpoolController()


_blas_lock = Lock()
_blas_users = 0
_blas_limit: Any = None


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS from starting threads under ours. The limit is global, so overlapping users are counted."""
    global _blas_users, _blas_limit
    with _blas_lock:
        if not _blas_users:
            _blas_limit = _blas().limit(limits=1, user_api="blas")
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limit.restore_original_limits()
