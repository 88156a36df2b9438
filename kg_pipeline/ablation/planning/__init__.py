"""The construction of a study's job graph from its configuration."""
