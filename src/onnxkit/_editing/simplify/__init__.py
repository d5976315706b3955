"""The smallest graph that computes the same values. Each family of rules has a file, and `run` lists them."""

from onnxkit._editing.simplify.run import RULES, Simplified, simplify
