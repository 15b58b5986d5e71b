"""Where slow results are kept, and the digest that retires them when the code changes."""

import hashlib
import os
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path, user_state_path

import mrfviewer


def cache_folder() -> Path:
    return Path(os.environ.get("MRFVIEWER_CACHE") or user_cache_path("mrfviewer"))


def state_folder() -> Path:
    """For unsaved work and recent files, which clearing a cache must not take."""
    return Path(os.environ.get("MRFVIEWER_STATE") or user_state_path("mrfviewer"))


@cache
def source_digest(*patterns: str) -> str:
    """A digest of the version and of the package's source files that match `patterns`."""
    digest, root = hashlib.sha256(mrfviewer.__version__.encode()), Path(mrfviewer.__file__).parent
    for pattern in patterns:
        for source in sorted(root.glob(pattern)):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:16]
