#include "el/coordinates.hpp"

#include "support/products.hpp"

namespace tlgee {

StandardizedCoordinates::StandardizedCoordinates(Vector centre, Matrix derivative,
                                                 const Matrix& second_moments)
    : origin(std::move(centre)), jacobian(std::move(derivative)), metric(second_moments) {
  const Matrix whitened = metric.whiten(jacobian);
  const Cholesky information(gram(whitened), 1e-15);
  axes = information.unwhiten(Matrix::Identity(origin.size(), origin.size()));
  slope = multiply(whitened, axes);
}

Matrix StandardizedCoordinates::theta(const Matrix& positions) const {
  return multiply(axes, positions).colwise() + origin;
}

}  // namespace tlgee
