#include "learn/features.hpp"

#include <cmath>
#include <numeric>

#include "support/parallel.hpp"
#include "support/random.hpp"
#include "support/sorted_table.hpp"

namespace tlgee {
namespace {

constexpr Index kRareLevel = 4;     // levels seen fewer times are pooled
constexpr Index kDenseLevels = 64;  // the most indicators that dense() gives a category
// How far a number stays linear beyond the central 99% of its values, in quarters of their range.
constexpr double kMargin = 0.5, kWideMargin = 1000;

float encode_number(const Encoding& encoding, double x) {
  if (std::isnan(x)) return 0;
  const double value = (x - encoding.centre) / encoding.scale;
  if (value > encoding.high) return encoding.high + float(std::log1p(value - encoding.high));
  if (value < encoding.low) return encoding.low - float(std::log1p(encoding.low - value));
  return static_cast<float>(value);
}

/// Sorted values without the missing ones: up to `most` from each sample.
std::vector<double> sorted_sample(VectorView x, Index first_rows, Index most) {
  std::vector<double> sample;
  const Random random(0);
  for (const Block side : {Block{0, first_rows}, Block{first_rows, x.size() - first_rows}}) {
    const Index count = std::min(side.size, most);
    for (Index k = 0; k < count; ++k) {
      // One row at random from each stretch, since a fixed stride could match a period in the data.
      const Index from = k * side.size / count, span = (k + 1) * side.size / count - from;
      const double value = x(side.begin + from + (span > 1 ? random.bits(k) % span : 0));
      if (!std::isnan(value)) sample.push_back(value);
    }
  }
  std::sort(sample.begin(), sample.end());
  return sample;
}

/// Bins of about equal counts that never part equal values.
void choose_bins(const std::vector<double>& sample, Index most_bins, Encoding& encoding) {
  std::vector<float> values;
  for (const double x : sample) values.push_back(encode_number(encoding, x));
  const Index size = static_cast<Index>(values.size()), least = ceil_div(size, most_bins);
  double sum = 0;
  for (Index i = 0, begin = 0; i < size; ++i) {
    sum += values[i];
    const bool last = i + 1 == size;
    if (!last && values[i + 1] == values[i]) continue;
    const bool before_atom = i + 1 + least < size && values[i + 1] == values[i + 1 + least];
    if (!last && !before_atom && i + 1 - begin < least) continue;
    encoding.middles.push_back(static_cast<float>(sum / double(i + 1 - begin)));
    if (!last) {
      const float between = (values[i] + values[i + 1]) / 2;
      encoding.knots.push_back(between > values[i] ? between : values[i + 1]);
    }
    begin = i + 1;
    sum = 0;
  }
  encoding.bins = static_cast<Index>(encoding.middles.size());
}

Encoding plan_number(VectorView x, Index first_rows, double margin) {
  // A misplaced step biases the estimate by a bin's share of the rows, and the standard error is
  // of order 1 / sqrt(rows).
  const auto most_bins = std::clamp<Index>(Index(2.8 * std::sqrt(double(first_rows))), 32, 2048);
  std::vector<double> sample = sorted_sample(x, first_rows, 6 * most_bins);
  Encoding encoding;
  if (sample.empty() || sample.front() == sample.back()) {
    // Rare values may have escaped the sample.
    const double usual = sample.empty() ? kNaN : sample.front();
    for (const double value : x) {
      if (!std::isnan(value) && value != usual) sample.push_back(value);
    }
    std::sort(sample.begin(), sample.end());
    if (sample.empty() || sample.front() == sample.back()) return encoding;
  }
  std::size_t tail = std::min(sample.size() / 200 + 1, (sample.size() - 1) / 2);
  if (sample[tail] == sample[sample.size() - 1 - tail]) tail = 0;
  const double low = sample[tail], high = sample[sample.size() - 1 - tail];
  encoding.centre = sample[sample.size() / 2];
  encoding.scale = high / 4 - low / 4;
  encoding.low = static_cast<float>((low - encoding.centre) / encoding.scale - margin);
  encoding.high = static_cast<float>((high - encoding.centre) / encoding.scale + margin);
  choose_bins(sample, most_bins, encoding);
  return encoding;
}

Encoding plan_missing() {
  Encoding encoding;
  encoding.kind = Encoding::missing;
  encoding.knots = {0.5F};
  encoding.middles = {0, 1};
  encoding.bins = 2;
  return encoding;
}

Encoding plan_category(VectorView codes, Index levels) {
  std::vector<Index> counts(levels + 1), order(levels + 1);
  for (const double code : codes) ++counts[std::isnan(code) ? levels : Index(code)];
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return counts[a] > counts[b]; });
  Encoding encoding;
  encoding.kind = Encoding::category;
  encoding.level_bins.assign(levels + 1, 0);
  if (counts[order[0]] == codes.size()) return encoding;
  encoding.bins = 1;
  for (const Index level : order) {
    if (counts[level] < kRareLevel || encoding.bins > std::numeric_limits<Bin>::max()) break;
    encoding.level_bins[level] = static_cast<Bin>(encoding.bins++);
  }
  return encoding;
}

void encode_block(VectorView x, Block block, const SortedTable& knots,
                  BinnedFeatures::Column& column) {
  const Encoding& encoding = column.encoding;
  if (encoding.kind == Encoding::category) {
    const auto levels = static_cast<double>(encoding.level_bins.size() - 1);
    for (Index i = block.begin; i < block.end(); ++i) {
      column.bins[i] = x(i) >= levels ? 0 : encoding.level_bins[Index(x(i) >= 0 ? x(i) : levels)];
    }
    return;
  }
  for (Index i = block.begin; i < block.end(); ++i) {
    column.values(i) = encoding.kind == Encoding::missing ? float(std::isnan(x(i)))
                                                          : encode_number(encoding, x(i));
  }
  for (Index i = block.begin; i < block.end(); ++i) {
    column.bins[i] = Bin(knots.count_at_most(column.values(i)));
  }
}

}  // namespace

std::vector<Encoding> BinnedFeatures::plan(MatrixView covariates, Index first_rows,
                                           const std::vector<Index>& levels,
                                           const std::vector<Index>& untamed) {
  std::vector<Encoding> all(2 * covariates.cols()), kept;
  parallel_for(covariates.cols(), [&](Index j) {
    const auto x = covariates.col(j);
    const double margin = std::count(untamed.begin(), untamed.end(), j) ? kWideMargin : kMargin;
    all[2 * j] = levels[j] > 0 ? plan_category(x, levels[j]) : plan_number(x, first_rows, margin);
    const Index missing = levels[j] > 0 ? 0 : x.array().isNaN().count();
    if (missing > 0 && missing < x.size()) all[2 * j + 1] = plan_missing();
    all[2 * j].covariate = all[2 * j + 1].covariate = j;
  });
  std::copy_if(all.begin(), all.end(), std::back_inserter(kept),
               [](const Encoding& encoding) { return encoding.bins > 1; });
  return kept;
}

BinnedFeatures::BinnedFeatures(MatrixView covariates, const std::vector<Encoding>& encodings)
    : BinnedFeatures(covariates.rows(), static_cast<Index>(encodings.size())) {
  parallel_for(width(), [&](Index j) {
    auto column = std::make_shared<Column>();
    column->encoding = encodings[j];
    column->bins.resize(rows_);
    if (encodings[j].kind != Encoding::category) column->values.resize(rows_);
    const SortedTable knots({encodings[j].knots.begin(), encodings[j].knots.end()});
    for_blocks(rows_, 16384, [&](Block block) {
      encode_block(covariates.col(encodings[j].covariate), block, knots, *column);
    });
    columns_[j] = std::move(column);
  });
}

BinnedFeatures BinnedFeatures::take(const Indices& rows) const {
  BinnedFeatures part(rows.size(), width());
  parallel_for(width(), [&](Index j) {
    const Column& whole = *columns_[j];
    auto column = std::make_shared<Column>();
    column->encoding = whole.encoding;
    column->bins.resize(rows.size());
    for (Index i = 0; i < rows.size(); ++i) column->bins[i] = whole.bins[rows(i)];
    if (!is_category(j)) column->values = whole.values(rows);
    part.columns_[j] = std::move(column);
  });
  return part;
}

BinnedFeatures BinnedFeatures::join(const BinnedFeatures& other) const {
  BinnedFeatures both = *this;
  both.columns_.insert(both.columns_.end(), other.columns_.begin(), other.columns_.end());
  return both;
}

RowMajor<float> BinnedFeatures::dense() const {
  std::vector<Index> starts{0};
  for (Index j = 0; j < width(); ++j) {
    const Index levels = std::min(columns_[j]->encoding.bins - 1, kDenseLevels);
    starts.push_back(starts.back() + (is_category(j) ? levels : 1));
  }
  RowMajor<float> matrix = RowMajor<float>::Zero(rows_, std::max<Index>(starts.back(), 1));
  for_blocks(rows_, 1024, [&](Block block) {
    for (Index j = 0; j < width(); ++j) {
      const Column& column = *columns_[j];
      if (is_category(j)) {
        for (Index i = block.begin; i < block.end(); ++i) {
          const Index position = starts[j] + column.bins[i] - 1;
          if (column.bins[i] > 0 && position < starts[j + 1]) matrix(i, position) = 1;
        }
        continue;
      }
      // The bins' means stand in for the data, so that the scale is the same for any rows.
      const Eigen::Map<const Singles> middles(column.encoding.middles.data(), column.encoding.bins);
      const float mean = (1 * middles).mean(), spread = std::sqrt((middles - mean).square().mean());
      matrix.col(starts[j]).segment(block.begin, block.size) =
          (column.values.segment(block.begin, block.size) - mean) / spread;
    }
  });
  return matrix;
}

}  // namespace tlgee
