"""Axes whose size only the data decides, which are held at their largest and padded."""
