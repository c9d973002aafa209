"""From linalg to loops: buffers in one arena, then tiles, vectors and tasks."""
