"""Targets and their instructions, as data; LLVM IR and object emission."""
