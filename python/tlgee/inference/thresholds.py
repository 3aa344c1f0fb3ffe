"""The statistical constants that several of inference's rules share."""

from tlgee.data.limits import MIN_SOURCE_ROWS

# The level of the tests for serial correlation and for an auxiliary column that must be refused.
# A convention: one false positive in a thousand parameters.
SIGNIFICANCE_LEVEL = 1e-3
# The fewest rows, or events, for a normal approximation: the textbook condition np >= 10.
MIN_COUNT = MIN_SOURCE_ROWS
# A variance needs more than two effective units.
MIN_EFFECTIVE_COUNT = 2
# Rows with a smaller share of a parameter's weight do not determine its effective size or event
# count. Set on a level of two rows, and on the slope in a log-normal term.
MIN_WEIGHT_SHARE = 0.1
