"""Rewrites within the qnn stage, and the analyses that they rest on."""
