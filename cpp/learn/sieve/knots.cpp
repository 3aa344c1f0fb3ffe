#include "learn/sieve/knots.hpp"

namespace tlgee::sieve {
namespace {

/// Given terms for each bin but the first, leaves their sums over the bins above each knot.
void sum_above(Eigen::ArrayXXd& terms) {
  const Index last = terms.cols() - 1;
  for (Index j = 0; j <= last; j += 3) {
    // Three sums at once hide the latency of addition. Past the last column, they repeat it.
    double *a = &terms(0, j), *b = &terms(0, std::min(j + 1, last)),
           *c = &terms(0, std::min(j + 2, last));
    double sum_a = 0, sum_b = 0, sum_c = 0;
    for (Index i = terms.rows(); i-- > 0;) {
      sum_a += a[i], sum_b += b[i], sum_c += c[i];
      a[i] = sum_a, b[i] = sum_b, c[i] = sum_c;
    }
  }
}

/// For each knot, the histogram's sums over the bins above it; then those of its curvature times
/// each unit of the span.
Eigen::ArrayXXd step_sums(const Histogram& histogram, const Span& span) {
  const Index knots = histogram.rows() - 1, units = static_cast<Index>(span.units().size());
  Eigen::ArrayXXd above(knots, 4 + units);
  above.leftCols<4>() = histogram.bottomRows(knots);
  for (Index k = 0; k < units; ++k) {
    above.col(4 + k) = (histogram.col(kCurvature) * span.units()[k]).tail(knots);
  }
  sum_above(above);
  return above;
}

/// The same for the hinge x - t at each knot t, which is squared beside the curvature and the
/// noise.
Eigen::ArrayXXd hinge_sums(const Histogram& histogram, const Span& span, const Bins& x,
                           const Bins& knots) {
  const Eigen::ArrayXXd steps = step_sums(histogram, span);
  const Index count = knots.size(), lines = steps.cols();
  Eigen::ArrayXXd above(count, lines + 2);
  for (const Sum sum : {kGradient, kCurvature, kNoise, kCount})
    above.col(sum) = (histogram.col(sum) * x).tail(count);
  for (Index k = 4; k < lines; ++k)
    above.col(k) = above.col(kCurvature) * span.units()[k - 4].tail(count);
  above.col(lines) = above.col(kCurvature) * x.tail(count);
  above.col(lines + 1) = above.col(kNoise) * x.tail(count);
  sum_above(above);
  for (Index k = 0; k < lines; ++k) {
    if (k == kCurvature || k == kNoise) {
      above.col(k) =
          above.col(lines + (k == kNoise)) + knots * (knots * steps.col(k) - 2 * above.col(k));
    } else {
      above.col(k) -= knots * steps.col(k);
    }
  }
  above.col(kCount) = steps.col(kCount);
  above.conservativeResize(count, lines);
  return above;
}

/// The best gain of a step or a hinge, and its knot's position. `curvatures` and `noises` are the
/// sums over both sides of each knot.
template <class Totals>
std::pair<double, Index> best_knot(const Eigen::ArrayXXd& above, const Totals& curvatures,
                                   const Totals& noises, double rows, double dispersion) {
  const auto h_above = above.col(kCurvature), n_above = above.col(kNoise);
  const auto h_below = curvatures - h_above;
  const auto n_below = noises - n_above;
  Bins gains = h_above;
  for (Index k = 4; k < above.cols(); ++k) gains -= above.col(k).square();
  const auto free = gains.max(1e-5 * h_above.min(h_below) + 1e-12);
  // The two sides span the same space, so each borrows its noise from the smaller.
  const auto local = (n_above * h_below.square() + n_below * h_above.square()) /
                     (h_above * h_below * curvatures).max(1e-100);
  const auto smaller = above.col(kCount).min(rows - above.col(kCount));
  gains = (smaller - (kOptions.min_split_rows - 1)).min(1.0).max(0.0) *
          above.col(kGradient).square() / (free * local.max(dispersion));
  Index best = 0;
  const double gain = gains.maxCoeff(&best);
  return {gain, best};
}

/// The best interval, found on a coarse grid and then refined at each end. A narrow peak needs
/// this, since neither of its two steps pays alone.
Proposal best_interval(const Eigen::ArrayXXd& above, const Encoding& encoding, Index column,
                       double dispersion) {
  const Index knots = above.rows(), units = above.cols() - 4;
  double best = 0;
  // Strips of lines stay in registers. Copies of the last line fill the last strip.
  constexpr Index kStrip = 8;
  using Strip = Eigen::Array<double, kStrip, 1>;
  const auto lines = [&](Index first, Index last, Index step) {
    Eigen::ArrayXXd some(ceil_div(last - first, step) + kStrip, above.cols());
    for (Index i = 0, line = first; i < some.rows(); ++i, line += line + step < last ? step : 0)
      some.row(i) = above.row(line);
    return some;
  };
  // The line, from `first` on, that makes a better interval with the knot `fixed` than any so far.
  const auto better_end = [&](const Eigen::ArrayXXd& ends, Index first, Index fixed) {
    Index line = -1;
    for (Index i = first; i + kStrip < ends.rows(); i += kStrip) {
      const auto inside = [&](Index k) -> Strip {
        return (ends.col(k).segment<kStrip>(i) - above(fixed, k)).abs();
      };
      const Strip curvature = inside(kCurvature) + 1e-30;
      Strip free = curvature;
      for (Index k = 0; k < units; ++k) free -= inside(4 + k).square();
      const Strip gains =
          (inside(kCount) - (kOptions.min_split_rows - 1)).min(1.0).max(0.0) *
          inside(kGradient).square() * curvature /
          (free.max(1e-5 * curvature + 1e-12) * inside(kNoise).max(dispersion * curvature));
      if (!(gains.maxCoeff() > best)) continue;
      best = gains.maxCoeff();
      line = i + (std::find(gains.begin(), gains.end(), best) - gains.begin());
    }
    return line;
  };
  const Index stride = ceil_div(knots, kOptions.interval_ends);
  const Eigen::ArrayXXd coarse = lines(0, knots, stride);
  Index ends[2] = {0, 0};
  for (Index low = 0; (low + 1) * stride < knots; ++low) {
    const Index line = better_end(coarse, low + 1, low * stride);
    if (line >= 0) ends[0] = low * stride, ends[1] = line * stride;
  }
  for (int side = 0; side < 2 && best > kOptions.interval_cost; ++side) {
    const Index first = std::max<Index>(ends[side] - stride + 1, 0),
                last = std::min(ends[side] + stride, knots);
    const Index line = better_end(lines(first, last, 1), 0, ends[1 - side]);
    if (line >= 0) ends[side] = first + line;
  }
  const float from = encoding.knots[ends[0]], to = encoding.knots[ends[1]];
  return {{column, Factor::between, (from + to) / 2, {}, std::abs(to - from) / 2},
          best,
          kOptions.interval_cost};
}

}  // namespace

void scan_number(Histogram& histogram, Span& span, const Encoding& encoding, Index column,
                 double dispersion, std::vector<Proposal>& out) {
  const Bins x = Singles::Map(encoding.middles.data(), encoding.bins).cast<double>();
  const Bins knots = Singles::Map(encoding.knots.data(), encoding.bins - 1).cast<double>();
  const auto totals = histogram.colwise().sum().eval();
  const double search = std::min(kOptions.knot_cost, 2 * std::log(double(knots.size())));

  const Eigen::ArrayXXd steps = step_sums(histogram, span);
  const auto constant = [&](Sum sum) { return Bins::Constant(knots.size(), totals(sum)); };
  const auto [step_gain, step] =
      best_knot(steps, constant(kCurvature), constant(kNoise), totals(kCount), dispersion);
  out.push_back({{column, Factor::step_above, encoding.knots[step]}, step_gain, search});
  out.push_back({{column, Factor::step_below, encoding.knots[step]}, step_gain, search});
  if (encoding.bins < 3) return;
  out.push_back(best_interval(steps, encoding, column, dispersion));

  const double linear_gain = std::max(0.0, span.remove(x) / dispersion);
  out.push_back({{column, Factor::linear}, linear_gain, 0});
  const auto squares = [&](Sum sum) -> Bins {
    const auto w = histogram.col(sum);
    return (w * x.square()).sum() + knots * (knots * totals(sum) - 2 * (w * x).sum());
  };
  const auto [hinge_gain, hinge] =
      best_knot(hinge_sums(histogram, span, x, knots), squares(kCurvature), squares(kNoise),
                totals(kCount), dispersion);
  if (hinge_gain < 1) return;
  for (const Factor::Kind kind : {Factor::hinge_above, Factor::hinge_below}) {
    out.push_back({{column, kind, encoding.knots[hinge]}, hinge_gain + linear_gain, search});
  }
}

}  // namespace tlgee::sieve
