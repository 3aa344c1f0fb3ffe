#pragma once

#include <algorithm>

#include "support/types.hpp"

namespace tlgee {

/// A sum of logarithms, taken as logarithms of products: sixteen factors within 1e+-18 cannot
/// overflow.
class LogSum {
 public:
  static constexpr double kLargest = 1e18;

  void add(const double* values, Index count) {
    Products products = products_;
    for (Index i = 0; i < count; i += kWidth) {
      if (i + kWidth <= count) {
        products *= Products::Map(values + i);
      } else {
        Products rest = Products::Ones();
        std::copy(values + i, values + count, rest.data());
        products *= rest;
      }
      if (++factors_ % 16 != 0) continue;
      logs_ += products.log();
      products.setOnes();
    }
    products_ = products;
  }

  double total() const { return (logs_ + products_.log()).sum(); }

 private:
  static constexpr Index kWidth = 16;
  using Products = Eigen::Array<double, kWidth, 1>;

  Products products_ = Products::Ones(), logs_ = Products::Zero();
  Index factors_ = 0;
};

}  // namespace tlgee
