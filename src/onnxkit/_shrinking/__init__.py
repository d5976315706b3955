"""`shrink`: the rewrites of `_editing.shrink`, guided by runs of the model where the user asks for them.

`ranges` sees what each value holds, and `search` gives each layer its precision. Only they need `_running`.
"""

from onnxkit._editing.shrink import TYPES, Kept
from onnxkit._shrinking.run import Shrunk, shrink
