"""The variants that a study compares: the grid of each section, the variants' names, and their baselines."""
