"""The nodes of a study's job graph, their inputs, and the results that they store."""
