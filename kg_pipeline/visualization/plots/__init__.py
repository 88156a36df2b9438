"""Plots of results. They are drawn with matplotlib, which is slow to import."""
