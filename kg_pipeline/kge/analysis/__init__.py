"""Analyses of trained embeddings."""

MAX_SEED = 2**32 - 1  # scikit-learn's limit
