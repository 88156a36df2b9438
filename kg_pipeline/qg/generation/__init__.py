"""Generation of filtered questions for a graph."""
