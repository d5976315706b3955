"""Symbolic inference of the type and shape of every value."""
