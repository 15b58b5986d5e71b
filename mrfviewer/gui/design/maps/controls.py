"""The side bar for judging by maps. It shows only what the chosen question needs."""

from PyQt6.QtWidgets import QDoubleSpinBox, QPushButton, QWidget

from mrfviewer.gui.dialogs import Combo
from mrfviewer.gui.theme import label
from mrfviewer.gui.widgets import form, make
from mrfviewer.planning.acceleration import TOLERANCE_PERCENT

_DETAILS = {"error": "Error", "width": "90 % width", "confidence": "Confidence"}


class MapsControls(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setFixedWidth(216)
        self.scan = Combo({}, "Which of the scans open in Maps to undersample.")
        self.axis = Combo({}, "The direction in which lines are left out.")
        self.acceleration = make(QDoubleSpinBox, decimals=1, minimum=1, maximum=32, value=4, suffix=" ×")
        self.acceleration.setToolTip("How many times fewer lines each frame samples. Your own masks keep their speed.")
        self.run = make(QPushButton, toolTip="Undersample with each mask, reconstruct and fit.")
        self.run.setProperty("role", "primary")
        self.parameter = Combo({}, "The map to judge by, or the image that the maps are fitted to.")
        self.detail = Combo(_DETAILS, "What the lower row shows. The error is against all samples.")
        self.region = Combo({}, "Where the error is measured. Draw more regions in Maps.")
        self.tolerance = make(QDoubleSpinBox, decimals=1, minimum=0.1, maximum=100, value=TOLERANCE_PERCENT)
        self.tolerance.setSuffix(" % relative")
        self.tolerance.setToolTip("The error that you can accept, as a share of the region's fully sampled value.")
        self.notes = label("", "muted", wrap=True)
        self.warnings = label("", "warning", wrap=True)
        for combo in (self.scan, self.axis, self.parameter, self.detail, self.region):
            combo.setSizeAdjustPolicy(Combo.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self._form = form(
            self,
            label("UNDERSAMPLE", "heading"),
            ("Scan", self.scan),
            ("Phase encode", self.axis),
            ("Acceleration", self.acceleration),
            self.run,
            label("SHOW", "heading"),
            ("Map", self.parameter),
            ("Lower row", self.detail),
            ("Region", self.region),
            ("Tolerance", self.tolerance),
            self.warnings,
            self.notes,
        )
        self._form.setContentsMargins(0, 0, 4, 0)
        self._form.setVerticalSpacing(4)

    def show_question(self, sweeping: bool) -> None:
        self.run.setText("Try each speed" if sweeping else "Compare masks")
        for field in (self.acceleration, self.detail):
            self._form.setRowVisible(field, not sweeping)
        for field in (self.region, self.tolerance):
            self._form.setRowVisible(field, sweeping)
