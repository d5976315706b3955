"""Answers about a model, as plain data: its summary, cost, differences, quantization and sharding.

Nothing here prints. Each report is imported from its own module or package, so that none pays for
what the others need.
"""
