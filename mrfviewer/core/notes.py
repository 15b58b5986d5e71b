"""What a reader of images or maps should be told."""

from dataclasses import dataclass
from typing import Literal

from mrfviewer.core.errors import Advice, Wording

# Why maps are doubtful. Under "wrong model", in maps from 0.1.0, the residual passed for noise,
# so that χ² cannot show the poor fits.
Doubt = Literal["poor fit", "wrong model", "smoothed", "wrong pair", "motion", "wrong scan"]


@dataclass(frozen=True)
class Note:
    """`text` names no file, since that may identify the subject. A note with a `doubt` is a warning."""

    text: str
    doubt: Doubt | None = None
    advice: Advice | None = None

    def worded(self, wording: Wording) -> str:
        return f"{self.text} {self.advice.worded(wording)}" if self.advice else self.text
