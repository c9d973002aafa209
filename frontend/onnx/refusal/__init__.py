"""Telling a user all that keeps a graph from being imported, and what to do about it."""
