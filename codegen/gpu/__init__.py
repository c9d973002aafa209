"""GPUs: their instructions as data, and WGSL."""
