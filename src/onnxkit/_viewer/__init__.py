"""Pages for the browser: the graph of a model, and the map of the messages.

A model's page is made in steps. `reading` turns the messages into a `scene`, `marking` adds findings,
differences and measurements, `folding` nests it by module, `wiring` works out what each open module
shows, `layout` places that, and `export` writes the data that the scripts in `assets` draw.
"""

from onnxkit._viewer.page import Page, view
