"""The panel's side bar: images, budget and tools."""

from html import escape

from PyQt6.QtCore import QSignalBlocker, Qt, pyqtSignal
from PyQt6.QtWidgets import QButtonGroup, QDoubleSpinBox, QPushButton, QSpinBox, QWidget

from mrfviewer.core.limits import shape_text
from mrfviewer.gui import theme
from mrfviewer.gui.dialogs import Combo
from mrfviewer.gui.widgets import form, make, row, slider
from mrfviewer.io.raw.slices import PLANES
from mrfviewer.sampling.candidates import Candidates, Lines
from mrfviewer.sampling.draft import History
from mrfviewer.sampling.images import SIMULATION_NOTE
from mrfviewer.sampling.problem import DesignProblem
from mrfviewer.sampling.scanner import FIELD_RANGE_T, PHASES, RECONSTRUCTIONS, TE_RANGE_MS, Scanner

PAINT, ERASE, LOCK = range(3)
_TOOLS = {
    "Paint": "Drag over k-space to acquire it.",
    "Erase": "Drag over k-space to drop it. The right button always erases.",
    "Lock": "Drag to lock readouts, which Optimise and Erase then keep; drag from a locked one to unlock.",
}
_KINDS = {"lines": "Lines", "points": "3-D points", "radial": "Radial", "spiral": "Spiral"}
_PHASE_TIP = (
    "The phase of the scans that the mask is for.\n"
    "A smooth one allows a one-sided mask with far less error, which fails if the phase is rough after all."
)
_RECONSTRUCTION_TIP = (
    "The program that will reconstruct the scans.\n"
    "For any, the mask keeps a calibration block and does not rely on mrfviewer's use of the phase."
)
# Down and across the picture, in each plane.
_DIRECTIONS = {
    "sagittal": ("Head–foot", "Front–back"),
    "coronal": ("Head–foot", "Left–right"),
    "axial": ("Front–back", "Left–right"),
    None: ("Vertical", "Horizontal"),
}


def _button(text: str, tip: str) -> QPushButton:
    return make(QPushButton, text=text, toolTip=tip)


def _number(suffix: str, decimals: int, tip: str) -> QDoubleSpinBox:
    limits = {"minimum": 0.1, "maximum": 1e5}
    return make(QDoubleSpinBox, suffix=suffix, decimals=decimals, **limits, keyboardTracking=False, toolTip=tip)


class Controls(QWidget):
    # The user chose another `Scanner`.
    scanner_chosen = pyqtSignal(object)

    def __init__(self) -> None:
        super().__init__()
        self.setFixedWidth(216)
        self.open_training = _button("Training…", "Open fully sampled images or raw k-space to design the mask on.")
        self.open_test = _button("Test…", "Open other images to judge the mask on.")
        self.source = theme.label(role="muted", wrap=True)
        self.caution = theme.label("A test image is also a training image, which flatters the design.", "warning", True)
        self.caution.hide()
        planes = {None: "As stored"} | {plane: plane.capitalize() for plane in PLANES}
        self.plane = Combo(planes, "The plane in which a volume is cut.")
        tip = "What one repetition acquires: a line, a ky–kz point of a 3-D scan, a spoke or a spiral interleaf."
        self.kind = Combo(_KINDS, tip)
        tip = "The phase-encode direction: the first runs down the pictures, and the second across them."
        self.axis = Combo(dict(enumerate(_DIRECTIONS[None])), tip)
        self.shown = slider("Which test image the pictures show.", pageStep=1)
        self._add_scanner()
        self._full = 1
        self._noun = theme.label("Lines")
        self.lines = make(QSpinBox, keyboardTracking=False, toolTip="How many readouts the scan may acquire.")
        self.acceleration = _number(" ×", 2, "How many times faster than the fully sampled scan.")
        self.scan_time = _number(" s", 1, "The length of the scan, at one readout per repetition.")
        tip = "The repetition time, which turns readouts into scan time. An exported sequence has it too."
        self.repetition = _number(" ms", 1, tip)
        self.repetition.setValue(500)
        self.tools = QButtonGroup(self)
        for tool, (name, tip) in enumerate(_TOOLS.items()):
            button = make(QPushButton, parent=self, text=name, toolTip=tip, checkable=True, checked=tool == PAINT)
            self.tools.addButton(button, tool)
        self.undo = _button("Undo", "Take back the last change.")
        self.redo = _button("Redo", "Make it again.")
        self.clear = _button("Clear", "Drop everything that is not locked.")
        self.count = theme.label()
        self.suggest = _button("Suggest next", "Add the one readout that tells most about the image.")
        tip = "Fill the budget with the most informative readouts. Locked ones stay; others may be replaced."
        self.optimise = _button("Optimise", tip)
        self.optimise.setProperty("role", "primary")
        self._lay_out()
        self.lines.valueChanged.connect(self._show_budget)
        self.repetition.valueChanged.connect(self._show_budget)
        self.acceleration.valueChanged.connect(lambda factor: self._set_budget(self._full / factor))
        self.scan_time.valueChanged.connect(lambda s: self._set_budget(1000 * s / self.repetition.value()))

    def _add_scanner(self) -> None:
        self.phase = Combo(PHASES, _PHASE_TIP, self._choose_scanner)
        self.reconstruction = Combo(RECONSTRUCTIONS, _RECONSTRUCTION_TIP, self._choose_scanner)
        self.field = _number(" T", 2, "The scanner's field strength.")
        self.field.setRange(*FIELD_RANGE_T)
        self.echo_time = _number(" ms", 1, "The gradient echo's TE. The longer it is, the rougher the phase.")
        self.echo_time.setPrefix("TE ")
        self.echo_time.setRange(*TE_RANGE_MS)
        self._echo = QWidget()
        self._echo.setLayout(row(self.field, self.echo_time, margins=(0, 0, 0, 0), spacing=4))
        self._show_scanner(Scanner(), simulated=False)
        self.field.valueChanged.connect(self._choose_scanner)
        self.echo_time.valueChanged.connect(self._choose_scanner)

    @property
    def scanner(self) -> Scanner:
        return Scanner(self.phase.value, self.reconstruction.value, self.field.value(), self.echo_time.value())

    def _choose_scanner(self, _: object) -> None:
        self.scanner_chosen.emit(self.scanner)

    def _show_scanner(self, scanner: Scanner, simulated: bool) -> None:
        self.phase.offer({key: text for key, text in PHASES.items() if key != "raw" or not simulated})
        self.phase.select(scanner.phase)
        self.reconstruction.select(scanner.reconstruction)
        with QSignalBlocker(self.field), QSignalBlocker(self.echo_time):
            self.field.setValue(scanner.field_t)
            self.echo_time.setValue(scanner.te_ms)
        self._echo.setHidden(scanner.phase != "gradient-echo")

    def _lay_out(self) -> None:
        layout = form(
            self,
            theme.label("IMAGES", "heading"),
            row(self.open_training, self.open_test, spacing=4),
            self.source,
            self.caution,
            ("Plane", self.plane),
            ("Sampling", self.kind),
            ("Phase encode", self.axis),
            ("Test image", self.shown),
            theme.label("SCANNER", "heading"),
            row(theme.label("Phase"), self.phase, growing=self.phase),
            self._echo,
            ("Recon", self.reconstruction),
            theme.label("BUDGET", "heading"),
            (self._noun, self.lines),
            ("Acceleration", self.acceleration),
            ("Scan time", self.scan_time),
            ("TR", self.repetition),
            theme.label("MASK", "heading"),
            self.count,
            row(*self.tools.buttons(), spacing=4),
            row(self.undo, self.redo, self.clear, spacing=4),
            row(self.suggest, self.optimise, spacing=4),
        )
        layout.setContentsMargins(0, 0, 4, 0)
        layout.setVerticalSpacing(4)

    def show_problem(self, problem: DesignProblem) -> None:
        training = problem.training
        test = problem.test
        name = self.fontMetrics().elidedText(", ".join(problem.names), Qt.TextElideMode.ElideMiddle, 205)
        coils = "".join(f", {count} coils" for count in training.images[0].shape[:-2])
        size = shape_text(problem.candidates.shape)
        counts = f"{size}{coils}: {len(training.images)} training, {len(test.images)} test"
        simulated = [SIMULATION_NOTE] if training.simulated or test.simulated else []
        self.source.setText("\n".join([name, counts, *simulated]))
        listed = [f"Training: {label}" for label in training.labels] + [f"Test: {label}" for label in test.labels]
        self.source.setToolTip(f"<p>{'<br>'.join(map(escape, listed))}</p>")
        self.caution.setVisible(training.overlaps(test))
        self._show_scanner(problem.scanner, training.simulated)
        self.plane.select(problem.sources.plane or problem.plane)
        self.plane.setEnabled(problem.has_planes)
        self.shown.setEnabled(len(test.images) > 1)
        self.kind.select(problem.sources.kind)
        self.axis.offer(dict(enumerate(_DIRECTIONS[problem.plane])))
        self.axis.select(problem.candidates.phase_axis)
        self.axis.setEnabled(isinstance(problem.candidates, Lines))

    def show_mask(self, history: History, size: int, action: str) -> None:
        """`size` is the number of candidates, or 0 without images; `action` labels the main button."""
        count = len(history.current.lines)
        locked = len(history.current.locked)
        extras = {"locked": locked, "over budget": count - self.lines.value()}
        parts = [f"{number} {words}" for words, number in extras.items() if number > 0]
        self.count.setText(", ".join([f"{count} {self._noun.text().lower()}", *parts]))
        self.optimise.setText(action)
        self.undo.setEnabled(bool(history.past))
        self.redo.setEnabled(bool(history.future))
        self.clear.setEnabled(count > locked)
        self.suggest.setEnabled(count < size)
        for button in (self.optimise, self.open_test):
            button.setEnabled(size > 0)

    def set_candidates(self, candidates: Candidates) -> None:
        """Another kind or number of them starts at the usual acceleration."""
        if (self._noun.text().lower(), self.lines.suffix()) != (candidates.noun, f" of {candidates.full}"):
            self._full = candidates.full
            self._noun.setText(candidates.noun.capitalize())
            self.lines.setSuffix(f" of {candidates.full}")
            self.lines.setRange(1, min(candidates.full, candidates.size))
            self._set_budget(candidates.full / candidates.usual_acceleration)

    def _set_budget(self, lines: float) -> None:
        self.lines.setValue(round(lines))
        self._show_budget()

    def _show_budget(self) -> None:
        lines = max(self.lines.value(), 1)
        with QSignalBlocker(self.acceleration), QSignalBlocker(self.scan_time):
            self.acceleration.setValue(self._full / lines)
            self.scan_time.setValue(lines * self.repetition.value() / 1000)
            self.scan_time.setSingleStep(max(self.repetition.value() / 1000, 0.1))
