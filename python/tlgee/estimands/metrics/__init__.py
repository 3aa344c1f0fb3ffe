"""Metrics of a model whose output is a column."""
