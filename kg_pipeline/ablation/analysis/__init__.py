"""A finished study as data frames, with significance tests."""
