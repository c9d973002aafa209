"""Helpers for reading and writing the inside of a kernel. They hold no passes."""
