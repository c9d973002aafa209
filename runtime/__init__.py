"""Compiled models: running, saving, loading and caching them."""
