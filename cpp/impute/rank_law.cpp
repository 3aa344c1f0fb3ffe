#include "impute/rank_law.hpp"

#include <algorithm>

namespace tlgee {

RankLaw::RankLaw(Vector outcomes, RowMajor<double> errors, Vector location, Vector scale,
                 Indices table)
    : outcomes(std::move(outcomes)),
      errors(std::move(errors)),
      location(std::move(location)),
      scale(std::move(scale)),
      table(std::move(table)),
      cells_({this->outcomes.begin(), this->outcomes.end()}) {
  for (const auto line : this->errors.rowwise())
    knots_.emplace_back(std::vector<double>(line.begin(), line.end()));
}

void RankLaw::cdf(const std::int64_t* rows, const double* t, Index count, double* out) const {
  const Index cells = outcomes.size(), knots = errors.cols();
  const double cell_width = 2 * kLargestScore / double(cells), step = 1 / double(knots - 1);
  // Short loops overlap their rows better than one long one, and the divisions fill whole
  // registers.
  constexpr Index kChunk = 128;
  double gaps[kChunk], whole[kChunk], edge = 0;
  for (Index done = 0; done < count; done += kChunk, rows += kChunk, t += kChunk, out += kChunk) {
    const Index size = std::min(kChunk, count - done);
    for (Index k = 0; k < size; ++k) {
      if (done + k == 0 || t[k] != t[k - 1]) {
        const Index below = cells_.count_at_most(t[k]);
        edge = below == 0       ? -kInfinity
               : below == cells ? kInfinity
                                : double(below) * cell_width - kLargestScore;
      }
      out[k] = edge - location(rows[k]);
      gaps[k] = scale(rows[k]);
    }
    // The value that E must stay below, and then its probability.
    for (Index k = 0; k < size; ++k) out[k] /= gaps[k];
    for (Index k = 0; k < size; ++k) {
      const SortedTable& line = knots_[table(rows[k])];
      const Index left = std::clamp<Index>(line.count_at_most(out[k]) - 1, 0, knots - 2);
      whole[k] = double(left);
      gaps[k] = line[left + 1] - line[left];
      out[k] -= line[left];
    }
    for (Index k = 0; k < size; ++k) {
      const double within = out[k] / (gaps[k] + 1e-300);
      out[k] = (whole[k] + (within < 0 ? 0 : within > 1 ? 1 : within)) * step;
    }
  }
}

void RankLaw::quantiles(Index row, const double* u, Index count, double* out) const {
  const double *line = &errors(table(row), 0), *values = outcomes.data();
  const auto steps = double(errors.cols() - 1), last = double(outcomes.size() - 1);
  const double per_unit = double(outcomes.size()) / (2 * kLargestScore);
  const double shift = (location(row) + kLargestScore) * per_unit, stretch = scale(row) * per_unit;
#pragma omp simd
  for (Index k = 0; k < count; ++k) {
    const double position = u[k] * steps;
    const int left = static_cast<int>(position < steps - 1 ? position : steps - 1);
    const double error = line[left] + (position - left) * (line[left + 1] - line[left]);
    const double cell = shift + stretch * error;
    out[k] = values[static_cast<int>(cell < 0 ? 0 : cell > last ? last : cell)];
  }
}

}  // namespace tlgee
