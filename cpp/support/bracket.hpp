// Finding where something changes along a line: walk out until it does, then narrow the stretch.
// A point is anything with a place `t`.
#pragma once

#include <optional>
#include <utility>

namespace tlgee {

/// A function's value z at t.
struct Value {
  double t, z;
};

template <class Point = Value>
struct Bracket {
  Point from, to;

  double width() const { return to.t - from.t; }
  double middle() const { return (from.t + to.t) / 2; }

  /// Replaces the end that the point is like.
  void narrow(Point point, bool like_from) { (like_from ? from : to) = std::move(point); }
};

/// Goes out from a start in strides that grow.
template <class Point = Value>
class Walk {
 public:
  Walk(Point start, double stride, double growth)
      : last_(std::move(start)), stride_(stride), growth_(growth) {}

  /// Returns the stretch that it covered. If `at(t)` gives no point, as outside a function's
  /// domain, it stays where it is and shortens its stride.
  template <class At>
  std::optional<Bracket<Point>> step(At&& at) {
    const std::optional<Point> next = at(last_.t + stride_);
    stride_ *= next ? growth_ : 0.25;
    if (!next) return std::nullopt;
    Bracket<Point> stretch{std::move(last_), *next};
    last_ = *next;
    return stretch;
  }

 private:
  Point last_;
  double stride_, growth_;
};

}  // namespace tlgee
