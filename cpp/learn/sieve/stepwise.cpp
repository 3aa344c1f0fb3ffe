#include "learn/sieve/stepwise.hpp"

namespace tlgee::sieve {
namespace {

constexpr double kCollinear = 2e-4;
// Equivalent terms differ by rounding. The first is taken, so that rounding cannot steer the
// search.
constexpr double kTie = 1e-3;

/// The normal equations under the sweep operator (Goodnight, 1979). With the model's terms swept,
/// the last column holds their coefficients, and for the others their remaining gradients. Only
/// the lower triangle is kept up.
class Sweep {
 public:
  Sweep(const Terms& terms, const Expansion& at)
      : size_(at.gradient.size()), table_(size_ + 1, size_ + 1), swept_(size_, false) {
    const Vector right = at.hessian * coefficients(terms) - at.gradient;
    table_ << at.hessian, right, right.transpose(), 0;
    table_.diagonal().head(size_) += penalties(terms);
    floor_ = kCollinear * at.hessian.diagonal() + 2 * penalties(terms);
  }

  bool swept(Index k) const { return swept_[k]; }
  bool can_enter(Index k) const { return !swept_[k] && table_(k, k) > floor_(k); }
  double coefficient(Index k) const { return table_(size_, k); }

  /// The change in twice the loss from adding or dropping the term.
  double worth(Index k) const { return coefficient(k) * coefficient(k) / std::abs(table_(k, k)); }

  /// The worth of adding one term after dropping another.
  double worth_instead(Index added, Index dropped) const {
    const double overlap = table_(std::max(added, dropped), std::min(added, dropped));
    const double share = overlap / table_(dropped, dropped);
    const double gradient = coefficient(added) - share * coefficient(dropped);
    const double curvature = table_(added, added) - share * overlap;
    return curvature > floor_(added) ? gradient * gradient / curvature : 0;
  }

  void toggle(Index k) {
    const double pivot = table_(k, k);
    Vector column = table_.col(k);
    column.head(k) = table_.row(k).head(k);
    for (Index j = 0; j <= size_; ++j) {
      // Whole registers are quicker, and what they spoil above the diagonal is never read.
      const Index count = size_ + 1 - j / 8 * 8;
      table_.col(j).tail(count) -= (column(j) / pivot) * column.tail(count);
    }
    table_.col(k) = column / (swept_[k] ? -pivot : pivot);
    table_.row(k).head(k) = table_.col(k).head(k);
    table_(k, k) = -1 / pivot;
    swept_[k] = !swept_[k];
  }

 private:
  Index size_;
  Matrix table_;
  Vector floor_;
  std::vector<bool> swept_;
};

struct Move {
  double profit = 0;
  Index dropped = -1, added = -1;

  void consider(const Move& other) {
    if (other.profit > profit * (1 + kTie)) *this = other;
  }
};

}  // namespace

double select_stepwise(Terms& terms, std::size_t in_model, const Expansion& at, std::size_t most) {
  const auto size = static_cast<Index>(terms.size());
  Sweep sweep(terms, at);
  for (Index k = 0; k < Index(in_model); ++k) {
    if (k == 0 || sweep.can_enter(k)) sweep.toggle(k);
  }
  // In chi-squared units, so that a noisy term cannot win by its size alone.
  const auto profit = [&](Index k, double worth, double share_of_cost) {
    return worth / terms[k].dispersion - share_of_cost * terms[k].cost;
  };

  double total = 0;
  for (Index step = 0; step < 2 * size; ++step) {
    std::vector<Index> members, outsiders;
    for (Index k = 1; k < size; ++k) (sweep.swept(k) ? members : outsiders).push_back(k);
    // A term of no cost is there by request.
    const bool has_room = members.size() + 1 < most;
    members.erase(
        std::remove_if(members.begin(), members.end(), [&](Index k) { return terms[k].cost == 0; }),
        members.end());
    Move best;
    for (const Index k : members)
      best.consider({-profit(k, sweep.worth(k), kOptions.drop_hysteresis), k, -1});
    if (best.profit == 0 && has_room) {
      for (const Index k : outsiders) {
        if (sweep.can_enter(k)) best.consider({profit(k, sweep.worth(k), 1), -1, k});
      }
    }
    if (best.profit == 0) {
      for (const Index out : members) {
        const double lost =
            profit(out, sweep.worth(out), kOptions.drop_hysteresis) + kOptions.swap_margin;
        for (const Index in : outsiders) {
          // A swap must also lower the loss by more than it adds in cost, or swaps could cycle.
          const double worth = sweep.worth_instead(in, out);
          const double extra_cost = kOptions.drop_hysteresis * (terms[in].cost - terms[out].cost);
          if (worth - sweep.worth(out) < extra_cost * at.dispersion()) continue;
          best.consider({profit(in, worth, kOptions.drop_hysteresis) - lost, out, in});
        }
      }
    }
    if (best.profit == 0) break;
    if (best.dropped >= 0) sweep.toggle(best.dropped);
    if (best.added >= 0) sweep.toggle(best.added), total += best.profit;
  }

  Terms chosen;
  for (Index k = 0; k < size; ++k) {
    if (sweep.swept(k)) chosen.emplace_back(std::move(terms[k])).coefficient = sweep.coefficient(k);
  }
  terms = std::move(chosen);
  return total;
}

}  // namespace tlgee::sieve
