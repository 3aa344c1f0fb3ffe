"""The minimum row counts that every part of the package shares."""

# Two labelled rows in each of the default five folds. It applies to a source, an arm or a subgroup.
MIN_SOURCE_ROWS = 10
# One row in each of the default five folds. It applies to a target, a cell or a domain.
MIN_TARGET_ROWS = 5
# The conventional sample size for the normal approximation: Student's t is then within 5% of it.
MIN_LARGE_SAMPLE_ROWS = 30
# The rule of three: a region with none of n rows has probability under 3 / n, with 95% confidence
# (Hanley and Lippman-Hand, 1983). It is also the number of rows that make up the source's edge.
MIN_SUPPORT_ROWS = 3
