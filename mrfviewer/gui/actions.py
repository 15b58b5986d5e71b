"""Menu entries, declared as data by each workspace."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Action:
    """`menu` is File, Edit, View, Fit, Regions or Help; a checkable action gives `checked` and gets the state.

    The text "-" is a separator.
    """

    menu: str
    text: str
    run: Callable[..., object]
    shortcut: str = ""
    tip: str = ""
    checked: Callable[[], bool] | None = None
