"""What changed at each version of each operator, and how a node crosses that change."""
