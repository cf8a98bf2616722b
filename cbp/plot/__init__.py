"""Pictures of a model, drawn with matplotlib. Each function takes `ax=`, or makes a figure, and returns the Axes."""

from cbp.plot.agreement import fit
from cbp.plot.curves import history
from cbp.plot.diagram import network
from cbp.plot.regions import boundary

__all__ = ["boundary", "fit", "history", "network"]
