#include "impute/cell_law.hpp"

#include "support/search.hpp"

namespace tlgee {

CellLaw::CellLaw(Vector outcomes, Indices starts, RowMajor<float> cumulative)
    : outcomes(std::move(outcomes)), starts(std::move(starts)), cumulative(std::move(cumulative)) {}

void CellLaw::cdf(const std::int64_t* rows, const double* t, Index count, double* out) const {
  Index cell = 0;
  double within = 0;
  for (Index k = 0; k < count; ++k) {
    if (k == 0 || t[k] != t[k - 1]) {
      const Index below = count_at_most(outcomes.data(), outcomes.size(), t[k]);
      cell = count_at_most(starts.data() + 1, starts.size() - 2, below);
      within = double(below - starts(cell)) / double(starts(cell + 1) - starts(cell));
    }
    const double before = cell > 0 ? cumulative(rows[k], cell - 1) : 0;
    out[k] = before + within * (cumulative(rows[k], cell) - before);
  }
}

void CellLaw::quantiles(Index row, const double* u, Index count, double* out) const {
  const float* line = &cumulative(row, 0);
  for (Index k = 0; k < count; ++k) {
    const Index cell = count_at_most(line, cumulative.cols() - 1, u[k]);
    const Index size = starts(cell + 1) - starts(cell);
    const double before = cell > 0 ? line[cell - 1] : 0;
    const double within = (u[k] - before) / (line[cell] - before + 1e-300);
    out[k] = outcomes(starts(cell) + Index(std::min(within * double(size), double(size - 1))));
  }
}

}  // namespace tlgee
