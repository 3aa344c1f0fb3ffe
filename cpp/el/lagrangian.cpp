#include "el/lagrangian.hpp"

#include "support/log_sum.hpp"
#include "support/products.hpp"

namespace tlgee {
namespace {

constexpr Index kTile = 512;
constexpr Index kSpareRows = 8;  // keeps a buffer's columns from sharing cache sets

/// Adds log z to the sum, and replaces z by 1 / z.
void log_and_invert(Eigen::Ref<Vector> z, double floor, LogSum& logs) {
  if (z.minCoeff() >= floor && z.maxCoeff() < LogSum::kLargest) {
    logs.add(z.data(), z.size());
  } else {
    logs.add(&kNaN, 1);
  }
  z = z.cwiseInverse();
}

/// What a tile of rows holds for each point: the residual e, its slope, and z' lambda.
class PointsTile {
 public:
  PointsTile(const IndexEquation& equation, const Matrix& thetas, const Matrix& multipliers,
             bool with_theta)
      : equation_(equation),
        thetas_(thetas),
        multipliers_(multipliers),
        with_theta_(with_theta),
        residuals_(std::min(kTile, equation.terms().rows()) + kSpareRows, thetas.cols()),
        slopes_(residuals_.rows(), thetas.cols()),
        along_(residuals_.rows(), thetas.cols()) {}

  void load(Block rows) {
    rows_ = rows;
    // The indices borrow the place of z' lambda.
    multiply_tile(own(equation_.terms()), thetas_, along_.topRows(rows.size));
    for (Index k = 0; k < thetas_.cols(); ++k) {
      equation_.evaluate(rows, &along_(0, k), &residuals_(0, k),
                         with_theta_ ? &slopes_(0, k) : nullptr);
    }
    multiply_tile(own(equation_.instruments()), multipliers_, along_.topRows(rows.size));
  }

  /// lambda' psi.
  auto tilts(Index k) const {
    return residuals_.col(k).head(rows_.size).array() * along_.col(k).head(rows_.size).array();
  }

  void weigh(Index k, const Vector& weights) {
    residuals_.col(k).head(rows_.size).array() *= weights.array();
    if (!with_theta_) return;
    slopes_.col(k).head(rows_.size).array() *=
        weights.array() * along_.col(k).head(rows_.size).array();
  }

  void add_gradients(Lagrangian& sum) const {
    add_cross(own(equation_.instruments()), residuals_.topRows(rows_.size), sum.in_multiplier);
    if (with_theta_) add_cross(own(equation_.terms()), slopes_.topRows(rows_.size), sum.in_theta);
  }

 private:
  MatrixView own(const Matrix& all) const { return all.middleRows(rows_.begin, rows_.size); }

  const IndexEquation& equation_;
  const Matrix &thetas_, &multipliers_;
  const bool with_theta_;
  Block rows_{0, 0};
  Matrix residuals_, slopes_, along_;
};

}  // namespace

Lagrangian& Lagrangian::operator+=(const Lagrangian& other) {
  value += other.value;
  in_multiplier += other.in_multiplier;
  in_theta += other.in_theta;
  return *this;
}

Lagrangian lagrangian(const Problem& problem, const Matrix& thetas, const Matrix& multipliers,
                      bool with_theta) {
  const IndexEquation& equation = *problem.index_equation();
  const Indices& clusters = problem.clusters();
  const Index rows = equation.terms().rows(), points = thetas.cols();
  const bool clustered = clusters.size() > 0;

  // A cluster's weight needs all its rows, and so a pass of its own.
  Matrix cluster_weights = Matrix::Ones(clustered ? problem.cluster_count() : 0, points);
  std::vector<LogSum> cluster_logs(points);
  if (clustered) {
    PointsTile tile(equation, thetas, multipliers, false);
    for_tiles({0, rows}, kTile, [&](Block block) {
      poll_interrupt();
      tile.load(block);
      for (Index k = 0; k < points; ++k) {
        const auto tilts = tile.tilts(k);
        for (Index i = 0; i < block.size; ++i)
          cluster_weights(clusters(block.begin + i), k) += tilts(i);
      }
    });
    for (Index k = 0; k < points; ++k) {
      log_and_invert(cluster_weights.col(k), 1 / double(cluster_weights.rows()), cluster_logs[k]);
    }
  }

  return sum_blocks(rows, 4 * kTile, [&](Block block) {
    Lagrangian sum{Vector(points), Matrix::Zero(multipliers.rows(), points),
                   Matrix::Zero(thetas.rows(), points)};
    std::vector<LogSum> logs = block.begin == 0 ? cluster_logs : std::vector<LogSum>(points);
    PointsTile tile(equation, thetas, multipliers, with_theta);
    Vector weights;
    for_tiles(block, kTile, [&](Block some) {
      poll_interrupt();
      tile.load(some);
      for (Index k = 0; k < points; ++k) {
        if (clustered) {
          weights = cluster_weights(clusters.segment(some.begin, some.size), k);
        } else {
          weights = 1 + tile.tilts(k);
          log_and_invert(weights, 1 / double(rows), logs[k]);
        }
        tile.weigh(k, weights);
      }
      tile.add_gradients(sum);
    });
    for (Index k = 0; k < points; ++k) sum.value(k) = logs[k].total();
    return sum;
  });
}

}  // namespace tlgee
