"""The command line that makes the same maps as the window did."""

import shlex

from mrfviewer.io.choices import flag
from mrfviewer.study.scan_files import ScanFiles, is_model


def fit_command(files: ScanFiles) -> str:
    options: list[tuple[str, object]] = []
    if pre := files.pre:
        options += [("--pre", pre.path), ("--pre-series", pre.choices.series or pre.choices.variable)]
    if path := files.fingerprints:
        kind = "--protocol" if path.suffix.lower() == ".toml" else "--model" if is_model(path) else "--dictionary"
        options.append((kind, path))
    options += [("--protocol", files.sequence), ("--mask", files.mask and files.mask.path), ("--basis", files.basis)]
    options += [(flag(key), value) for key, value in files.series.choices]
    if layout := files.layout:
        options += [(f"--{key}", getattr(layout, key)) for key in ("signals", "parameters", "names", "units")]
        options.append(("--basis", not files.basis and layout.basis))
    options += [("--set", f"{key}={text}") for key, text in files.edits.items()]
    options += [("--given", f"{name}={file.path}") for name, file in files.given.items()]
    options += [("--method", files.method != "gllim" and files.method), ("--noise", files.noise)]
    options += [(flag(key), value) for key, value in files.remedies]
    options += [("--scale", {True: "free", False: "fixed", None: ""}[files.free_scale]), ("-o", "maps")]
    words = ["mrfviewer", "fit", str(files.series.path)]
    for option, value in options:
        if value is True:
            words.append(option)
        elif value:
            words += [option, ",".join(map(str, value)) if isinstance(value, tuple) else str(value)]
    return shlex.join(words)
