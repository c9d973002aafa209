"""The steps around the pipeline, where files, the compiler and the runtime meet."""
