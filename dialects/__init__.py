"""Ops, types and verifiers."""
