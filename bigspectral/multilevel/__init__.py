"""Graphs in row blocks, their coarsening with PyAMG, and the eigensolver built on it."""
