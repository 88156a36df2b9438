"""Question generation: GT-KBQG, its extensions and baselines, and question data sets for a whole graph.

Each subpackage imports only later ones: `evaluation`, `generation`, `decoding`, `models`, `data`, `rules`.
"""
