"""Kernels are compiled once, and again when what was kept is damaged."""

import pytest

from mrfviewer.core.jit import kernel


def double(value):
    return 2 * value


double.__module__ = "mrfviewer.core.example"


def start():
    """What a new start of the program gets: the result, and whether the kernel came from disk."""
    compiled = kernel(double)
    return compiled(21), bool(compiled.stats.cache_hits)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("kept_bytes", [0, 40])
def test_a_damaged_kernel_is_compiled_again_once(tmp_path, monkeypatch, suffix, kept_bytes):
    monkeypatch.setenv("MRFVIEWER_CACHE", str(tmp_path))
    assert [start(), start()] == [(42, False), (42, True)]
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:kept_bytes])
    assert [start(), start()] == [(42, False), (42, True)]
