"""A decoder's folder, its prompt, and sampling: a thin layer over a stream."""
