"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_examples(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks, names = (
        re.findall(r"```(console|python)\n(.*?)```", (ROOT / "docs" / "commands.md").read_text("utf-8"), re.S),
        {},
    )
    for kind, code in blocks:
        if kind == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            status, _, errors = cli(*shlex.split(line)[1:])
            assert status == 0, errors
    assert (tmp_path / "figure.png").exists() and names["mask"].any(axis=1).sum() == 32
    assert ((names["low"] <= names["parameters"][:100]) & (names["parameters"][:100] <= names["high"])).mean() >= 0.8


def test_the_links():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = {
        (page.parent / link).resolve()
        for page in pages
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    }
    assert [link for link in links if not link.exists()] == []
    assert {page.resolve() for page in pages[1:]} <= links
