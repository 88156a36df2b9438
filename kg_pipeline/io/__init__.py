"""File input and output that is independent of graphs and questions."""
