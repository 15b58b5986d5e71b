"""What the benchmarks share."""

import os
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

DATA = Path(os.environ.get("MRFVIEWER_TEST_DATA", Path(__file__).parents[3] / "shared" / "data"))


def rat(day="D25T07"):
    """The paths of one day's scans, after and before contrast."""
    return [DATA / "vascular" / "rat_A02" / f"A02_{day}_MGEFIDSE_{which}_Masked.nii.gz" for which in ("post", "pre")]


def seconds(work, repeats=3):
    """The best of some runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


@contextmanager
def threads(count):
    before = os.environ.get("MRFVIEWER_THREADS", "")
    os.environ["MRFVIEWER_THREADS"] = str(count)
    try:
        with threadpool_limits(count):
            yield
    finally:
        os.environ["MRFVIEWER_THREADS"] = before


def rmse(estimates, truth, axis=None):
    return np.sqrt(np.mean((estimates - truth) ** 2, axis=axis))
