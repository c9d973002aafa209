"""Passes within the linalg stage: implementations, layouts, packing, fusion and outlining."""
