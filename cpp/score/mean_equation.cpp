#include "score/mean_equation.hpp"

#include <cmath>

#include "support/products.hpp"

namespace tlgee {

using Values = Eigen::ArrayXd;
using In = const Eigen::Map<const Values>&;
using Out = Eigen::Map<Values>&;

/// The residual that multiplies z, and its derivative in the index x' theta unless that is empty.
struct MeanEquation::Family {
  const char* name;
  double (*link)(double mean);
  void (*evaluate)(In y, In one, In index, Out residual, Out slope);
  /// Whether a row without mass has the residual y, whatever its index.
  bool needs_mass = true;
};

namespace {

constexpr Index kTile = 512;

// The residual's place first holds the mean, or its reciprocal.
const MeanEquation::Family kFamilies[] = {
    {"gaussian", [](double mean) { return mean; },
     [](In y, In one, In index, Out residual, Out slope) {
       if (slope.size() > 0) slope = -one;
       residual = y - one * index;
     }},
    {"binomial", [](double mean) { return std::log(mean / (1 - mean)); },
     [](In y, In one, In index, Out residual, Out slope) {
       residual = (1 + (-index).min(700).exp()).inverse();
       if (slope.size() > 0) slope = -one * residual * (1 - residual);
       residual = y - one * residual;
     }},
    {"poisson", [](double mean) { return std::log(mean); },
     [](In y, In one, In index, Out residual, Out slope) {
       residual = index.exp();
       if (slope.size() > 0) slope = -one * residual;
       residual = y - one * residual;
     }},
    {"gamma", [](double mean) { return std::log(mean); },
     [](In y, In one, In index, Out residual, Out slope) {
       residual = (-index).exp();
       if (slope.size() > 0) slope = -y * residual;
       residual = y * residual - one;
     },
     false},
};

const MeanEquation::Family& find_family(const std::string& name) {
  for (const auto& family : kFamilies) {
    if (name == family.name) return family;
  }
  throw InputError("unknown family: " + name);
}

}  // namespace

MeanEquation::MeanEquation(const std::string& family, Vector outcome, Vector mass, Matrix terms,
                           Matrix instruments)
    : IndexEquation(std::move(terms), std::move(instruments)),
      family_(find_family(family)),
      outcome_(std::move(outcome)),
      mass_(std::move(mass)) {
  while (family_.needs_mass && fixed_ < mass_.size() && mass_(fixed_) == 0) ++fixed_;
  if (family == "gaussian") constant_jacobian_ = jacobian(Vector::Zero(this->terms().cols()), {});
}

double MeanEquation::link(const std::string& family, double mean) {
  return find_family(family).link(mean);
}

void MeanEquation::mix_sources(Index sources, const Matrix& mixing) {
  IndexEquation::mix_sources(sources, mixing);
  if (!constant_jacobian_ || fixed_ >= sources) return;
  constant_jacobian_.reset();
  constant_jacobian_ = jacobian(Vector::Zero(terms().cols()), {});
}

void MeanEquation::evaluate(Block rows, const double* index, double* residuals,
                            double* slopes) const {
  Eigen::Map<Values> residual(residuals, rows.size), slope(slopes, slopes ? rows.size : 0);
  const auto in = [&](const double* values) { return Values::Map(values, rows.size); };
  const auto y = in(outcome_.data() + rows.begin);
  if (rows.end() > fixed_) {
    return family_.evaluate(y, in(mass_.data() + rows.begin), in(index), residual, slope);
  }
  residual = y;
  slope.setZero();
}

std::optional<Matrix> MeanEquation::jacobian(const Vector& theta, const Vector& weights) const {
  if (constant_jacobian_ && weights.size() == 0) return constant_jacobian_;
  return sum_blocks(terms().rows() - fixed_, 8 * kTile, [&](Block block) {
    Matrix sum = Matrix::Zero(instruments().cols(), terms().cols()), scaled;
    Vector residuals(kTile), slopes;
    for_tiles({fixed_ + block.begin, block.size}, kTile, [&](Block tile) {
      poll_interrupt();
      const auto rows = [&](auto& all) { return all.middleRows(tile.begin, tile.size); };
      slopes.resize(tile.size);
      evaluate(tile, index(tile, theta).data(), residuals.data(), slopes.data());
      if (weights.size() > 0) slopes.array() *= rows(weights).array();
      scaled = slopes.asDiagonal() * rows(terms());
      add_cross(rows(instruments()), scaled, sum);
    });
    return sum;
  });
}

}  // namespace tlgee
