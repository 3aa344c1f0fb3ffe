#include "el/slope_search.hpp"

#include "support/bracket.hpp"

namespace tlgee {
namespace {

constexpr int kDirections = 12, kMostDoublings = 60, kBisections = 10;

}  // namespace

Vector follow_slopes(const Problem& problem, Vector theta) {
  const auto sum_at = [&](const Vector& at) -> Vector {
    return problem.scores(at).colwise().sum();
  };
  Vector gradient = sum_at(theta), direction = -gradient;
  double length = theta.isZero(0) ? 1 : 1e-6 * theta.norm();
  for (int k = 0; k < kDirections && !direction.isZero(0); ++k) {
    const Vector unit = direction.normalized();
    const auto slope_at = [&](double t) { return Value{t, sum_at(theta + t * unit).dot(unit)}; };
    Walk<> walk({0, gradient.dot(unit)}, length, 2);
    Bracket<> bracket = *walk.step(slope_at);
    for (int trial = 0; trial < kMostDoublings && bracket.to.z < 0; ++trial)
      bracket = *walk.step(slope_at);
    for (int trial = 0; trial < kBisections; ++trial) {
      const Value middle = slope_at(bracket.middle());
      bracket.narrow(middle, middle.z < 0);
    }
    length = bracket.to.t;
    theta += length * unit;
    // Polak and Ribiere's rule, which starts afresh if the new direction would not descend.
    const Vector next = sum_at(theta);
    direction =
        std::max(0.0, next.dot(next - gradient) / gradient.squaredNorm()) * direction - next;
    if (!(direction.dot(next) < 0)) direction = -next;
    gradient = next;
  }
  return theta;
}

}  // namespace tlgee
