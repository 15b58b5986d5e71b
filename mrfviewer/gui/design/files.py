"""Opening, saving and recovering a design."""

from collections.abc import Callable
from pathlib import Path

from PyQt6.QtWidgets import QWidget

from mrfviewer.gui.documents import DocumentFiles
from mrfviewer.gui.jobs import Jobs
from mrfviewer.gui.recent import add_recent
from mrfviewer.workspace.design.stored import Design


class DesignFiles(DocumentFiles[Design]):
    """`restore` shows a design, and calls its second argument once that has worked."""

    kind = Design
    usual_name = "design"
    unsaved_question = "The k-space design has unsaved masks or settings. Save them?"
    lost_work = "an unsaved k-space design"

    def __init__(
        self,
        jobs: Jobs,
        parent: QWidget,
        snapshot: Callable[[], Design | None],
        restore: Callable[[Design, Callable[[], None]], None],
    ) -> None:
        super().__init__(jobs, parent)
        self._snapshot = snapshot
        self._restore = restore

    def snapshot(self) -> Design | None:
        return self._snapshot()

    def title(self) -> str:
        return self.path.name if self.path else "k-space design"

    def open_document(self, path: Path, recovered: bool = False) -> None:
        if not ((found := self.read(path)) and self.may_drop()):
            return
        design, moved = found

        def opened() -> None:
            self.path = None if recovered else path
            if recovered:
                self.adopt_recovered(path)
            else:
                add_recent([path])
                self.mark(unsaved=moved)

        self._restore(design, opened)
