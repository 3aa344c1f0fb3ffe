"""Analyses that ask a fit many questions, or make many fits."""
