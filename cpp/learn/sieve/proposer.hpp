// Finds the terms worth testing. A scan of every parent against every column would be slow, so one
// matrix product first screens all the pairs, including those with no main effect.
#pragma once

#include <map>
#include <set>

#include "learn/sieve/newton.hpp"

namespace tlgee::sieve {

class Proposer {
 public:
  enum class Breadth { new_columns, main_effects, used_parents, all_pairs, triples };

  /// `strictness` multiplies the cost of every term. The columns from `first_new` on are new.
  Proposer(const BinnedFeatures& features, const Task& task, double strictness,
           Index first_new = 0);

  /// The most promising terms that the model lacks.
  Terms propose(const Terms& terms, const Residuals& residuals, Breadth breadth);

 private:
  using Scans = std::map<Product, std::set<Index>>;
  struct Candidate {
    double promise;  ///< Its gain over its cost.
    Term term;
  };

  std::set<Product> parents_in_use(const Terms& terms) const;
  Scans first_scans(const Terms& terms, Breadth breadth) const;
  std::vector<Product> parents_to_screen(std::set<Product> parents, Breadth breadth) const;
  std::vector<Candidate> scan_parent(const Product& parent, const std::set<Index>& columns,
                                     const std::set<Product>& used, const Terms& terms,
                                     const Residuals& residuals);
  static Terms most_promising(std::vector<std::vector<Candidate>> found, const Terms& terms);
  void make_shapes();
  void screen(const std::vector<Product>& parents, const Residuals& residuals, Scans& scans) const;

  const BinnedFeatures& features_;
  const Task& task_;
  double strictness_;
  Index first_new_;
  std::vector<Factor> plain_;  ///< Each column's simplest factor.
  Eigen::MatrixXf shapes_;     ///< Two orthonormal functions of each column.
  Vector main_gains_;
};

}  // namespace tlgee::sieve
