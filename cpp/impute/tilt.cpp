#include "impute/tilt.hpp"

#include <cmath>
#include <numeric>

#include "support/parallel.hpp"

namespace tlgee {

Tilted tilt(NodeTable outcomes, NodeTable chances, NodeTable s, double strength, double edge,
            bool with_law) {
  const Index rows = std::max(outcomes.rows(), chances.rows()), count = outcomes.cols();
  Tilted all{Vector(rows), Vector(rows), Matrix(rows, 2),
             RowMajor<float>(with_law ? rows : 0, count)};
  for_blocks(rows, 1024, [&](Block block) {
    Eigen::ArrayXd before, exponents, after, centred;
    for (Index i = block.begin; i < block.end(); ++i) {
      // Copies, so that sums do not depend on where the caller's memory is aligned.
      const auto line = [&](const NodeTable& table) {
        return table.row(table.rows() > 1 ? i : 0).transpose().array();
      };
      before = line(chances);
      exponents = (before > 0).select(strength * line(s), -kInfinity);
      const double peak = exponents.maxCoeff();
      after = before * (exponents - peak).max(-700).exp();
      const double total = after.sum();
      after /= total;
      centred = line(outcomes) - line(outcomes)(count / 2);
      all.log_normaliser(i) = peak + std::log(total);
      all.shift(i) = ((after - before) * centred).sum();
      all.beyond(i, 0) = (exponents > edge).select(before, 0).sum();
      all.beyond(i, 1) = (exponents > edge).select(after, 0).sum();
      if (!with_law) continue;
      std::partial_sum(after.begin(), after.end(), after.begin());
      all.cumulative.row(i) = (after / after(count - 1)).cast<float>();
    }
  });
  return all;
}

}  // namespace tlgee
