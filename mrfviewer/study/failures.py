"""Why an exam failed, in words that may be written into a study's tables."""

import re

from mrfviewer.core.errors import Advice, InputError
from mrfviewer.io.choices import Question
from mrfviewer.io.images.formats import stem
from mrfviewer.io.images.names import without_echo
from mrfviewer.study.table import Subject

_KEYS_IN_MESSAGE = 12


def fit_to_write(error: Exception, subject: Subject) -> InputError:
    """One line, of the plain class that can travel from a cluster's worker, and with nothing that identifies."""
    if not isinstance(error, InputError):
        error = InputError(f"{type(error).__name__}: {error}")
    cause = " ".join(error.cause.split())
    advice = error.advice
    question = getattr(error, "question", error)
    if advice and isinstance(question, Question) and question.field == "series":
        # An operator typed the series' descriptions, which can hold a name.
        keys = ", ".join(row[0] for row in question.rows[:_KEYS_IN_MESSAGE])
        options = f"with one of: {keys}{', …' if len(question.rows) > _KEYS_IN_MESSAGE else ''}"
        advice = Advice(
            advice.action, **{name: f"{options} (`mrfviewer info` describes them)" for name, _ in advice.settings}
        )
        cause = "The folder holds several images." if cause.endswith("several images.") else cause
    return InputError(_without_names(cause, subject) if subject.private else cause, advice)


def _without_names(text: str, subject: Subject) -> str:
    """Each file is called by its column, and any other path is dropped."""
    words: dict[str, str] = {}
    for column, file in [*subject.files.items(), *(("regions", file) for file in subject.outlines.values())]:
        names = str(file), file.name, without_echo(file.name), f"{stem(file.name)}.json", str(file.parent)
        words |= dict.fromkeys((" ".join(name.split()) for name in names), f"<{column}>")
        # What is left are the files beside it, such as another echo's, which start alike.
        words.setdefault(stem(without_echo(file.name)), f"<{column}>")
        words.setdefault(file.parent.name, "<folder>")
    telling = sorted((name for name in words if re.search(r"[^\W\d_]{3}|\d{5}", name)), key=len, reverse=True)
    if not telling:
        return text
    pattern = rf"(?<![^\W_])(?:{'|'.join(map(re.escape, telling))})(?![^\W_])"
    text = re.sub(pattern, lambda found: words[found[0]], text)
    return re.sub(r"\S+\.(dcm|ima|json|bval|nii(\.gz)?)\b", "<file>", text, flags=re.IGNORECASE)
