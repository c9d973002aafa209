"""Helpers for reading and writing IR on tensors. They hold no passes."""
