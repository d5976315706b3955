"""Places boxes of given sizes in rows, from top to bottom, and routes the wires between them.

A wire runs straight down through a row, in a lane of its own, and bends only in the empty band
between two rows. So no wire can meet a box.
"""

from onnxkit._viewer.layout.cells import Cell, Link
from onnxkit._viewer.layout.routing import lay_out
