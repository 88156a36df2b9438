"""Graph queries: the triples of an entity, shortest paths and k-hop subgraphs."""
