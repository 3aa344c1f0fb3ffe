"""From equations to estimates, tests and intervals."""
