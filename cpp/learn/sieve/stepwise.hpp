#pragma once

#include "learn/sieve/newton.hpp"

namespace tlgee::sieve {

/// Adds, drops and swaps terms while the quadratic expansion of the loss falls by more than their
/// costs. The first `in_model` terms are the model and the rest candidates. Leaves at most `most`
/// terms, with the coefficients that minimise the expansion. Returns the net gain in chi-squared
/// units.
double select_stepwise(Terms& terms, std::size_t in_model, const Expansion& at, std::size_t most);

}  // namespace tlgee::sieve
