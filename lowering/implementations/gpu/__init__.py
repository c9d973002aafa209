"""The implementations for GPUs."""
