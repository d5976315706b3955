"""Running models: the only package that imports onnxruntime.

`session` wraps it, and a `Runner` makes a model repeatable. `inputs` reads input sets (`files`) or
guesses them (`sizes`, `generating`), and a `Tracer` runs a model in pieces. On those stand `run` with its
`profile`, and `verify`, which judges by `measuring` and explains by `locating`.
"""

from onnxkit._running.files import write_npz
from onnxkit._running.inputs import Inputs, Request, Trial, converted, make_inputs, trials
from onnxkit._running.locating import Layer, Origin
from onnxkit._running.measuring import faults_in, relative_error
from onnxkit._running.profile import GroupTime, NodeTime, Profile
from onnxkit._running.run import Run, ValueSummary, run, trace
from onnxkit._running.runner import Runner
from onnxkit._running.session import Session, for_runtime, type_of
from onnxkit._running.tracing import Tracer
from onnxkit._running.verify import Difference, OutputError, Verification, compare_layers, verify
