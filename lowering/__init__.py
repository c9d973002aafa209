"""From level to level: qnn, then arith and linalg, then loops, then the llvm dialect."""
