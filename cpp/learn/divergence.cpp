#include "learn/divergence.hpp"

#include <cmath>

namespace tlgee {
namespace {

/// l1, l2 and the slope d l2 / d f. That of l1 is always rho times it.
struct Pieces {
  Singles l1, l2, slope;
};

struct Divergence {
  const char* name;
  Pieces (*at)(const Singles& f, const Singles& rho);
};

const Divergence kDivergences[] = {
    {"kl", [](const Singles& f,
              const Singles& rho) { return Pieces{rho, f + 1, Singles::Ones(f.size())}; }},
    {"reverse-kl", [](const Singles& f,
                      const Singles& rho) { return Pieces{f - 1, -rho.inverse(), rho.inverse()}; }},
    {"pearson",
     [](const Singles&, const Singles& rho) {
       return Pieces{rho.square() - 1, 2 * (rho - 1), 2 * rho};
     }},
    {"hellinger",
     [](const Singles&, const Singles& rho) {
       const Singles root = rho.sqrt();
       return Pieces{root - 1, 1 - root.inverse(), (2 * root).inverse()};
     }},
    {"logistic",
     [](const Singles& f, const Singles& rho) {
       const Singles l1 = ((1 + rho) / 2).log();
       return Pieces{l1, f - l1, (1 + rho).inverse()};
     }},
};

class DivergenceLoss : public Loss {
 public:
  explicit DivergenceLoss(const Divergence& divergence) : divergence_(divergence) {}

  void evaluate(const Singles& fit, const Singles& from_q, LossTerms& out) const override {
    const Singles rho = fit.exp();
    const Pieces pieces = divergence_.at(fit, rho);
    out.value = (1 - from_q) * pieces.l1 - from_q * pieces.l2;
    out.gradient = ((1 - from_q) * rho - from_q) * pieces.slope;
    // Fisher scoring. The Hessian at the truth is E_q slope, here estimated from both samples.
    out.curvature = pieces.slope * rho / (1 + rho);
  }

  double link(double share_from_q) const override {
    return std::log(share_from_q / (1 - share_from_q));
  }

  /// The logistic loss has bounded gradients. A few extreme rows can rule the others.
  std::shared_ptr<const Loss> steadier() const override { return divergence_loss("logistic"); }

 private:
  const Divergence& divergence_;
};

}  // namespace

std::vector<std::string> divergence_names() {
  std::vector<std::string> names;
  for (const Divergence& divergence : kDivergences) names.emplace_back(divergence.name);
  return names;
}

std::shared_ptr<Loss> divergence_loss(const std::string& name) {
  for (const Divergence& divergence : kDivergences) {
    if (name == divergence.name) return std::make_shared<DivergenceLoss>(divergence);
  }
  throw InputError("unknown divergence: " + name);
}

}  // namespace tlgee
