"""Models on GPUs, and the devices that replay their plans."""
