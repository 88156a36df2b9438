"""Question answering by hop-by-hop search over relation paths: UHop (Chen et al., NAACL 2019)."""
