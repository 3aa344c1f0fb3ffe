#include "impute/imputation.hpp"

#include <cmath>
#include <cstring>
#include <utility>

namespace tlgee {
namespace {

constexpr Index kChunk = 1024;

/// The strata that draws first, ..., first + count - 1 pick. Each hash yields four.
class Picks {
 public:
  const std::uint16_t* get(Random stream, Block draws) {
    constexpr std::uint64_t mask = (Imputation::kStrata - 1) * 0x0001000100010001ULL;
    const Index first = draws.begin / 4, words = ceil_div(draws.end(), 4) - first;
#pragma omp simd
    for (Index k = 0; k < words; ++k) {
      const std::uint64_t word = stream.bits(first + k) & mask;
      std::memcpy(picks_ + 4 * k, &word, sizeof word);
    }
    return picks_ + draws.begin % 4;
  }

 private:
  alignas(64) std::uint16_t picks_[kChunk + 4];
};

/// Rows a block, so that a block is long enough to schedule and short enough to interrupt.
Index rows_per_block(Index kappa) { return ceil_div(1 << 17, kappa); }

}  // namespace

Imputation::Imputation(std::shared_ptr<const Law> law, Scheme scheme, Index kappa,
                       std::uint64_t seed)
    : law_(std::move(law)), scheme_(scheme), kappa_(kappa), random_(seed) {
  if (scheme == Scheme::stratified) atoms_ = law_->atoms();
  if (atoms_.size() > kappa) atoms_.resize(0);
}

void Imputation::nodes(Index row, Block which, double* values, double* weights) const {
  if (atoms_.size() > 0) {
    const std::int64_t index = row;
    double below = 0;
    if (which.begin > 0) law_->cdf(&index, &atoms_(which.begin - 1), 1, &below);
    for (Index k = 0; k < which.size; ++k) {
      values[k] = atoms_(which.begin + k);
      law_->cdf(&index, values + k, 1, weights + k);
      weights[k] -= std::exchange(below, weights[k]);
    }
    return;
  }
  // The weights' buffer first holds the uniform numbers.
  const double shift = offset(row), share = 1 / double(kappa_);
  if (scheme_ == Scheme::stratified) {
    for (Index k = 0; k < which.size; ++k) weights[k] = (double(which.begin + k) + shift) * share;
  } else {
    Picks picks;
    for_tiles(which, kChunk, [&](Block chunk) {
      const std::uint16_t* chosen = picks.get(stream(row), chunk);
      double* u = weights + (chunk.begin - which.begin);
      for (Index k = 0; k < chunk.size; ++k) u[k] = (chosen[k] + shift) / kStrata;
    });
  }
  law_->quantiles(row, weights, which.size, values);
  std::fill_n(weights, which.size, share);
}

Nodes Imputation::nodes(IndicesView rows, Block which) const {
  Nodes all{Matrix(rows.size(), which.size),
            Matrix(atoms_.size() > 0 ? rows.size() : 0, which.size)};
  for_blocks(rows.size(), 8 * ceil_div(2048, which.size), [&](Block block) {
    RowMajor<double> values(block.size, which.size), weights(block.size, which.size);
    for (Index k = 0; k < block.size; ++k)
      nodes(rows(block.begin + k), which, &values(k, 0), &weights(k, 0));
    all.values.middleRows(block.begin, block.size) = values;
    if (all.weights.size() > 0) all.weights.middleRows(block.begin, block.size) = weights;
  });
  return all;
}

void Imputation::cdf(const std::int64_t* rows, const double* t, Index count, double* out) const {
  law_->cdf(rows, t, count, out);
  if (scheme_ == Scheme::stratified) return;
  // A draw is at most t exactly when its stratum is below a threshold.
  for_blocks(count, rows_per_block(kappa_), [&](Block block) {
    Picks picks;
    for (Index k = block.begin; k < block.end(); ++k) {
      const auto threshold = std::uint16_t(std::ceil(out[k] * kStrata - offset(rows[k])) + 0.0);
      out[k] = threshold == kStrata;
      if (threshold == 0 || threshold == kStrata) continue;
      const Random own = stream(rows[k]);
      for_tiles({0, kappa_}, kChunk, [&](Block chunk) {
        const std::uint16_t* chosen = picks.get(own, chunk);
        std::uint16_t below = 0;
        for (Index d = 0; d < chunk.size; ++d) below += chosen[d] < threshold;
        out[k] += below;
      });
      out[k] /= double(kappa_);
    }
  });
}

Vector Imputation::strata(Index row) const {
  const Vector u = (Eigen::ArrayXd::LinSpaced(kStrata, 0, kStrata - 1) + offset(row)) / kStrata;
  Vector table(kStrata);
  law_->quantiles(row, u.data(), kStrata, table.data());
  return table;
}

double Imputation::average_draw(Index row, const Vector& table) const {
  constexpr Index kChains = 8;  // independent sums hide the latency of addition
  double sums[kChains] = {};
  const double* values = table.data();
  const Random own = stream(row);
  Picks picks;
  for_tiles({0, kappa_}, kChunk, [&](Block chunk) {
    const std::uint16_t* chosen = picks.get(own, chunk);
    Index d = 0;
    for (; d + kChains <= chunk.size; d += kChains) {
      for (Index c = 0; c < kChains; ++c) sums[c] += values[chosen[d + c]];
    }
    for (; d < chunk.size; ++d) sums[0] += values[chosen[d]];
  });
  double total = 0;
  for (const double sum : sums) total += sum;
  return total / double(kappa_);
}

Matrix Imputation::moments(bool with_variance) const {
  Matrix result(rows(), with_variance ? 2 : 1);
  const bool by_table = scheme_ == Scheme::independent && kappa_ > kStrata;
  for_blocks(rows(), rows_per_block(size()), [&](Block block) {
    Vector values(by_table ? 0 : size()), weights(values.size());
    for (Index row = block.begin; row < block.end(); ++row) {
      if (by_table) {
        values = strata(row);
      } else {
        nodes(row, {0, size()}, values.data(), weights.data());
      }
      const auto average = [&] {
        return by_table ? average_draw(row, values) : values.dot(weights);
      };
      // Centred first, so that a large shift in y costs no digits.
      const double centre = values(values.size() / 2);
      values.array() -= centre;
      const double excess = average();
      result(row, 0) = centre + excess;
      if (!with_variance) continue;
      values = (values.array() - excess).square();
      result(row, 1) = average();
    }
  });
  return result;
}

Vector Imputation::noise() const {
  Vector result(rows());
  for_blocks(rows(), rows_per_block(kappa_ + kStrata), [&](Block block) {
    for (Index row = block.begin; row < block.end(); ++row) {
      Vector table = strata(row);
      table.array() -= double(table(kStrata / 2));
      result(row) = average_draw(row, table) - table.mean();
    }
  });
  return result;
}

RowMajor<double> Imputation::draws(Block rows) const {
  RowMajor<double> result(rows.size, size());
  for_blocks(rows.size, rows_per_block(size()), [&](Block block) {
    Vector weights(size());
    for (Index k = block.begin; k < block.end(); ++k) {
      nodes(rows.begin + k, {0, size()}, &result(k, 0), weights.data());
    }
  });
  return result;
}

}  // namespace tlgee
