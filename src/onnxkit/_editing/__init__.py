"""Edits that leave a valid model.

An edit first works out all that it will do, which is when it may refuse, and only then changes the
messages, in place. So a refusal leaves no trace, and a node that the caller holds stays in the model.

Each edit is imported from its own module, so that none pays for what the others need.
"""
