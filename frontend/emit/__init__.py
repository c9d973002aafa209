"""Emitting `nn` ops for the nodes of an imported graph, whatever the format of its file."""
