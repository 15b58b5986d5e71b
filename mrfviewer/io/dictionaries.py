"""Dictionaries on disk: our own `.npz`, and other tools' `.mat`."""

import json
from pathlib import Path

from mrfviewer.core.dictionary import Dictionary
from mrfviewer.core.protocol import make_protocol
from mrfviewer.io.npz import read_npz, write_npz

FORMAT_VERSION = 1


def load_dictionary(path: Path) -> Dictionary:
    arrays = read_npz(Path(path), "a dictionary", FORMAT_VERSION)
    return Dictionary(
        arrays["signals"],
        arrays["parameters"],
        tuple(arrays["names"].tolist()),
        tuple(arrays["units"].tolist()),
        arrays.get("basis"),
        bool(arrays.get("ratio", False)),
        arrays.get("echo_times_ms"),
        make_protocol(json.loads(str(arrays["protocol"]))) if "protocol" in arrays else None,
    )


def save_dictionary(dictionary: Dictionary, path: Path) -> None:
    protocol = dictionary.protocol.model_dump_json() if dictionary.protocol else None
    write_npz(Path(path), FORMAT_VERSION, vars(dictionary) | {"protocol": protocol})
