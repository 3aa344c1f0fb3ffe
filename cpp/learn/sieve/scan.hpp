// The best new factor on one column for a given parent, found from one histogram of the residuals.
#pragma once

#include "learn/sieve/newton.hpp"

namespace tlgee::sieve {

struct Proposal {
  Factor factor;
  double gain;    ///< A chi-squared statistic, given the terms with the same parent and column.
  double search;  ///< What the search over knots or levels would add to it by chance.
};

class Scanner {
 public:
  Scanner(const Product& parent, const Terms& terms, const Residuals& residuals,
          const BinnedFeatures& features);

  std::vector<Proposal> scan(Index column) const;

 private:
  const BinnedFeatures& features_;
  double dispersion_;
  bool has_parent_;
  std::vector<Factor> siblings_;  ///< The factors that the model already multiplies the parent by.
  Eigen::Array4Xf rows_;          ///< Each row's terms of the histogram.
};

}  // namespace tlgee::sieve
