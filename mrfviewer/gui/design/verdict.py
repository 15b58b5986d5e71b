"""The verdict on a mask, as shown before it is exported."""

from PyQt6.QtGui import QColor
from PyQt6.QtWidgets import QWidget

from mrfviewer.gui import dialogs, theme
from mrfviewer.gui.widgets import column
from mrfviewer.sampling.verdict import HEADINGS, POOR, Verdict

_TIPS = (
    "The phase that the test images were given. All but “As scanned” are simulated.",
    "The plain one stands for other programs, such as BART: it knows nothing of the phase.",
    "The error as a share of the image. Lower is better.",
    "The hand-made mask of the same budget that does best in this case.",
    "That baseline's error as a share of the image.",
    "This mask's error over that baseline's. Below 1, this mask wins.",
    "How much of its contrast a lesion keeps that is 5 pixels wide and a quarter darker than its tissue.",
)


class VerdictView(QWidget):
    def __init__(self, verdict: Verdict) -> None:
        super().__init__()
        self.sentences = [theme.label(text, "warning" if care else "", wrap=True) for text, care in verdict.sentences()]
        self.table = dialogs.Table(HEADINGS, _TIPS)
        self.table.fill([row.cells() for row in verdict.rows])
        for index, row in enumerate(verdict.rows):
            for place, heading in enumerate(HEADINGS):
                poor = heading == "Error ratio" and row.ratio > POOR
                if item := self.table.item(index, place):
                    item.setForeground(QColor(theme.WARNING if poor else theme.TEXT if row.intended else theme.MUTED))
        self.table.setMinimumSize(860, self.table.rowHeight(0) * (len(verdict.rows) + 1) + 12)
        key = theme.label("Grey cases lie outside the scanner that you chose.", "muted")
        self.setLayout(column(*self.sentences, self.table, key, growing=self.table))
        key.setVisible(not all(row.intended for row in verdict.rows))


def accepted(parent: QWidget, verdict: Verdict) -> bool:
    """Show the verdict, and give whether the user goes on to export."""
    return dialogs.confirmed(parent, "Before you export: this mask on other scanners", VerdictView(verdict))
