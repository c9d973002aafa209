"""Differential tests on random quantized graphs. `test_random_graphs.py` says how to run them."""
