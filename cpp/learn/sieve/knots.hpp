#pragma once

#include "learn/sieve/histogram.hpp"
#include "learn/sieve/scan.hpp"

namespace tlgee::sieve {

/// Proposes the best step, interval, line and hinge in a column of numbers, given the span.
void scan_number(Histogram& histogram, Span& span, const Encoding& encoding, Index column,
                 double dispersion, std::vector<Proposal>& out);

}  // namespace tlgee::sieve
