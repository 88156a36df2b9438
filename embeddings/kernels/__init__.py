"""The Numba kernels for training and ranking on the CPU. They know no model: `tables.EmbeddingTables` describes one."""
