#include "learn/residual/grid.hpp"

#include <algorithm>

namespace tlgee {
namespace {

// Beyond this many cells for each row, a table of all cells costs more than hashing the used ones.
constexpr Index kMaxCellsPerRow = 8;

}  // namespace

Indices encode_cut(const GridInput& input, const Cut& cut, Index row_count) {
  const BinnedFeatures::Column& column = input.features[cut.feature];
  const Encoding& encoding = column.encoding;
  Indices codes(row_count);
  if (encoding.kind == Encoding::category) {
    // Code 0 is for a missing value.
    const auto levels = input.covariates.col(encoding.covariate);
    for (Index i = 0; i < row_count; ++i) codes(i) = levels(i) >= 0 ? Index(levels(i)) + 1 : 0;
    return codes;
  }
  const double codes_per_bin = double(cut.resolution) / double(encoding.bins);
  const auto compute_code = [&](double position) {
    return std::min(Index(position * codes_per_bin + cut.offset), cut.resolution);
  };
  std::vector<Index> bin_codes(encoding.bins);
  for (Index bin = 0; bin < encoding.bins; ++bin) bin_codes[bin] = compute_code(double(bin) + 0.5);
  for (Index i = 0; i < row_count; ++i) codes(i) = bin_codes[column.bins[i]];
  // A resolution above the feature's own splits each interior bin evenly in value.
  for (Index i = 0; cut.resolution > encoding.bins && i < row_count; ++i) {
    const Index bin = column.bins[i];
    if (bin == 0 || bin + 1 == encoding.bins) continue;
    const float lower = encoding.knots[bin - 1];
    const float fraction = (column.values(i) - lower) / (encoding.knots[bin] - lower);
    codes(i) = compute_code(double(bin) + fraction);
  }
  return codes;
}

Cells assign_cells(const GridInput& input, const Grid& grid, Index row_count) {
  Cells cells{Indices::Zero(row_count), 1};
  for (const Cut& cut : grid) {
    const Indices codes = encode_cut(input, cut, row_count);
    const Index code_count = codes.maxCoeff() + 1;
    if (cells.count * code_count <= kMaxCellsPerRow * row_count) {
      cells.labels = cells.labels * code_count + codes;
      cells.count *= code_count;
    } else {
      cells.labels = joint_labels(cells.labels, codes);
      cells.count = cells.labels.maxCoeff() + 1;
    }
  }
  return cells;
}

Indices joint_labels(IndicesView first, IndicesView second) {
  // The table has room for twice the number of possible pairs.
  const double pairs =
      first.size() ? double(first.maxCoeff() + 1) * double(second.maxCoeff() + 1) : 0;
  int bits = 1;
  while (double(Index(1) << bits) < 2 * std::min(pairs, double(first.size()))) ++bits;
  std::vector<Index> slots(std::size_t(1) << bits, -1);  // a row with each pair, by its hash
  Indices labels(first.size());
  for (Index i = 0, count = 0; i < first.size(); ++i) {
    const auto key = (std::uint64_t(first(i)) << 32) ^ std::uint64_t(second(i));
    std::size_t slot = (key * 0x9E3779B97F4A7C15) >> (64 - bits);
    const auto differs = [&](Index j) { return first(j) != first(i) || second(j) != second(i); };
    while (slots[slot] >= 0 && differs(slots[slot])) slot = (slot + 1) & (slots.size() - 1);
    if (slots[slot] < 0) slots[slot] = i;
    labels(i) = slots[slot] == i ? count++ : labels(slots[slot]);
  }
  return labels;
}

}  // namespace tlgee
