"""Runs, stores and summarises Monte-Carlo studies."""
