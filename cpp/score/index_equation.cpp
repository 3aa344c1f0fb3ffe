#include "score/index_equation.hpp"

#include "support/products.hpp"

namespace tlgee {

IndexEquation::IndexEquation(Matrix terms, Matrix instruments)
    : terms_(std::move(terms)), instruments_(std::move(instruments)) {}

Vector IndexEquation::index(Block rows, const Vector& theta) const {
  Vector result(rows.size);
  multiply_tile(terms_.middleRows(rows.begin, rows.size), theta, result);
  return result;
}

void IndexEquation::mix_sources(Index sources, const Matrix& mixing) {
  if (instruments_.size() == 0) instruments_ = terms_;
  instruments_.topRows(sources) = multiply(instruments_.topRows(sources), mixing.transpose());
}

Matrix IndexEquation::scores(const Vector& theta) const {
  constexpr Index kTile = 1024;
  Matrix result(terms_.rows(), instruments().cols());
  for_blocks(terms_.rows(), 4 * kTile, [&](Block block) {
    Vector residuals(kTile);
    for_tiles(block, kTile, [&](Block rows) {
      evaluate(rows, index(rows, theta).data(), residuals.data(), nullptr);
      result.middleRows(rows.begin, rows.size) =
          residuals.head(rows.size).asDiagonal() * instruments().middleRows(rows.begin, rows.size);
    });
  });
  return result;
}

}  // namespace tlgee
