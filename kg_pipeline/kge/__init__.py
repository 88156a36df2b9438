"""Knowledge graph embeddings by label: training, link prediction, evaluation, analysis and export."""
