"""The knowledge base as a read-only NetworkX graph."""
