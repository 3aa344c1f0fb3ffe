#include "el/chord.hpp"

#include <cmath>
#include <numeric>

#include "el/lagrangian.hpp"
#include "support/products.hpp"

namespace tlgee {
namespace {

// A step's squared length must be below this share of the last one's.
constexpr double kContraction = 0.5;

}  // namespace

void solve_by_chords(const Problem& problem, const StandardizedCoordinates& coordinates,
                     double tolerance, const std::vector<const Slice*>& slices,
                     std::vector<Point>& points) {
  const auto moves = [&](Index k) { return slices[k] && slices[k]->freedom() > 0; };
  const auto count = static_cast<Index>(points.size());
  Matrix positions(coordinates.axes.cols(), count), multipliers(coordinates.slope.rows(), count);
  bool with_theta = false;
  for (Index k = 0; k < count; ++k) {
    positions.col(k) = points[k].position;
    multipliers.col(k) = points[k].multiplier;
    with_theta |= moves(k);
  }
  Vector previous = Vector::Constant(count, kInfinity);
  std::vector<Index> open(count);
  std::iota(open.begin(), open.end(), 0);
  while (!open.empty()) {
    const Matrix lambdas = multipliers(Eigen::placeholders::all, open);
    const Lagrangian at = lagrangian(
        problem, coordinates.theta(positions(Eigen::placeholders::all, open)), lambdas, with_theta);
    const Matrix misfits = coordinates.metric.whiten(at.in_multiplier);
    // The slope of l in the position, once lambda is solved.
    Matrix slopes = Matrix::Zero(positions.rows(), misfits.cols());
    if (with_theta) {
      add_cross(coordinates.slope, misfits, slopes);
      add_cross(coordinates.axes, at.in_theta, slopes);
    }

    std::vector<Index> still_open;
    for (Index j = 0; j < Index(open.size()); ++j) {
      const Index k = open[j];
      Vector move = Vector::Zero(slopes.rows());
      if (moves(k)) {
        const Matrix& normals = slices[k]->normals;
        move = normals * (normals.transpose() * slopes.col(j)) - slopes.col(j);
      }
      const double misfit = misfits.col(j).squaredNorm(), decrement = move.squaredNorm();
      const double size = misfit + decrement;
      if (!std::isfinite(at.value(j) + size)) continue;
      positions.col(k) += move;
      multipliers.col(k) += coordinates.metric.unwhiten(misfits.col(j) + coordinates.slope * move);
      // The model errs by the step's squared length times the rate at which steps shrink.
      const double rate = previous(k) < kInfinity ? std::sqrt(size / previous(k)) : 1;
      if (size * std::min(rate, 1.0) < tolerance) {
        points[k] = {positions.col(k), multipliers.col(k), 2 * at.value(j) + misfit - decrement};
      } else if (size < kContraction * previous(k)) {
        previous(k) = size;
        still_open.push_back(k);
      }
    }
    open = std::move(still_open);
  }
}

}  // namespace tlgee
