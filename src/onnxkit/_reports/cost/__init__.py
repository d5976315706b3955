"""What a run of a model costs: multiply-accumulates, and the memory of its activations."""

from onnxkit._reports.cost.counting import MacCounter, ScopeMacs, Uncounted
from onnxkit._reports.cost.report import Cost, ModuleCost, SizedRun, cost, cost_of
