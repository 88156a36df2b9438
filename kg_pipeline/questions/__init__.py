"""Question sets: reading and splitting them, and grounding their topics, answers and paths in a graph."""
