"""Knowledge graph embeddings over integer triples: models, training and ranking. It has no file I/O and no labels."""
