"""Knowledge bases: loading, splitting, searching and querying a graph of triples."""

from kg_pipeline.kb.knowledge_base import KnowledgeBase
from kg_pipeline.kb.loading import load

__all__ = ["KnowledgeBase", "load"]
