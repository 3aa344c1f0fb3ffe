#include "learn/loss.hpp"

#include <cmath>
#include <unordered_map>

namespace tlgee {
namespace {

struct SquaredLoss : Loss {
  void evaluate(const Singles& fit, const Singles& response, LossTerms& out) const override {
    out.gradient = fit - response;
    out.value = out.gradient.square() / 2;
    out.curvature.setOnes(fit.size());
  }
  double link(double mean) const override { return mean; }
  bool quadratic() const override { return true; }
};

struct BernoulliLoss : Loss {
  void evaluate(const Singles& fit, const Singles& response, LossTerms& out) const override {
    const Singles odds = fit.exp(), complement = (1 + odds).inverse();
    out.value = -complement.log() - response * fit;
    out.gradient = odds * complement - response;
    out.curvature = odds * complement.square();
  }
  double link(double mean) const override { return std::log(mean / (1 - mean)); }
};

struct PoissonLoss : Loss {
  void evaluate(const Singles& fit, const Singles& response, LossTerms& out) const override {
    out.curvature = fit.exp();
    out.value = out.curvature - response * fit;
    out.gradient = out.curvature - response;
  }
  double link(double mean) const override { return std::log(mean); }
};

}  // namespace

std::shared_ptr<Loss> regression_loss(const std::string& name) {
  if (name == "squared") return std::make_shared<SquaredLoss>();
  if (name == "bernoulli") return std::make_shared<BernoulliLoss>();
  if (name == "poisson") return std::make_shared<PoissonLoss>();
  throw InputError("unknown loss: " + name);
}

double Task::best_constant() const {
  const double total = weights.cast<double>().sum();
  const double mean = total > 0 ? (weights * response).cast<double>().sum() / total : 0;
  const double constant = loss->link(mean);
  return std::isnan(constant) ? upper : std::clamp<double>(constant, lower, upper);
}

void Task::evaluate(Block block, const Singles& fit, LossTerms& out) const {
  const Singles outcomes = response.segment(block.begin, block.size);
  if (loss->quadratic() || (fit.minCoeff() >= lower && fit.maxCoeff() <= upper)) {
    loss->evaluate(fit, outcomes, out);
  } else {
    const Singles bounded = fit.max(lower).min(upper);
    loss->evaluate(bounded, outcomes, out);
    const Singles rise = out.gradient * (fit - bounded);
    out.value += rise.max(0);
    out.gradient = (rise < 0).select(0, out.gradient);
  }
  const auto weight = weights.segment(block.begin, block.size);
  out.value *= weight;
  out.gradient *= weight;
  out.curvature *= weight;
}

Task Task::take(const Indices& rows) const {
  Task part{loss, response(rows), weights(rows), {}, lower, upper};
  if (groups.size() > 0) {
    std::unordered_map<std::int64_t, std::int64_t> labels;
    part.groups = groups(rows);
    for (auto& group : part.groups) group = labels.emplace(group, labels.size()).first->second;
  }
  return part;
}

}  // namespace tlgee
