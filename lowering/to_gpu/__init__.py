"""The passes in which GPUs differ from CPUs: implementations, packing, threads and intrinsics."""
