"""Every speed benchmark, each in a process of its own: python tests/benchmarks/speed.py"""

import subprocess
import sys
from pathlib import Path

BENCHMARKS = (
    "bench_engine.py",
    "bench_relaxometry.py",
    "bench_trains.py",
    "bench_fit.py",
    "bench_study.py",
    "bench_window.py",
    "bench_masks.py --only speed",
    "bench_masks.py --only panel",
    "bench_acquisitions.py --only speed",
    "bench_raw.py speed",
    "bench_raw_files.py",
    "bench_scale.py",
)

if __name__ == "__main__":
    for benchmark in BENCHMARKS:
        print(f"\n# {benchmark}", flush=True)
        script, *options = benchmark.split()
        subprocess.run([sys.executable, Path(__file__).with_name(script), *options], check=True)
