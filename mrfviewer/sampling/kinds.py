"""The kinds of design, by the name that commands and the panel give them."""

from mrfviewer.sampling.design import Designer
from mrfviewer.sampling.loop import DesignLoop
from mrfviewer.sampling.point_design import PointDesigner
from mrfviewer.sampling.shot_design import InterleafDesigner, SpokeDesigner

DESIGNERS: dict[str, type[DesignLoop]] = {
    "lines": Designer,
    "points": PointDesigner,
    "radial": SpokeDesigner,
    "spiral": InterleafDesigner,
}
