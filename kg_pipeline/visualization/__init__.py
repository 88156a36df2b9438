"""Graph diagrams and result plots."""
