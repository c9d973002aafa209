"""The `qopt` and `qnnc` commands."""
