#include "score/custom_equation.hpp"

#include "support/products.hpp"

namespace tlgee {
namespace {

constexpr Index kMostCompiledValues = 4096;
constexpr Index kMostKeptNodes = 1 << 25;

/// Lines in one call: enough to hide an interpreter's overhead, or else few enough to stay cached.
Index lines_per_call(const Integrand& integrand) {
  if (integrand.thread_safe) return 2048;
  return std::clamp<Index>((1 << 20) / integrand.width, 256, 1 << 15);
}

/// Adds each node's values to the rows' sums, with the weights `factors` times `chances`, if any.
void add_nodes(const StridedView& values, VectorView factors, MatrixView chances, Matrix& sum) {
  const Index rows = sum.rows(), stride = values.innerStride();
  Vector weighted;
  for (Index node = 0; node * rows < values.rows(); ++node) {
    if (chances.size() > 0) weighted = factors.cwiseProduct(chances.col(node));
    const double* weights = chances.size() > 0 ? weighted.data() : factors.data();
    for_tiles({0, rows}, 512, [&](Block tile) {
      for (Index j = 0; j < sum.cols(); ++j) {
        const double* from = values.data() + node * rows * stride + j * values.outerStride();
        double* to = sum.col(j).data();
        for (Index i = tile.begin; i < tile.end(); ++i) to[i] += weights[i] * from[i * stride];
      }
    });
  }
}

/// Adds the integrand at the outcomes `y` to the rows' sums.
void add_values(const Integrand& integrand, Block rows, const Vector& theta, MatrixView y,
                VectorView factors, MatrixView chances, Matrix& sum) {
  poll_interrupt();
  integrand.evaluate(rows, y, theta,
                     [&](const StridedView& values) { add_nodes(values, factors, chances, sum); });
}

}  // namespace

Integrand compiled_integrand(CompiledMoment g, void* data, RowMajor<double> covariates, double y,
                             const Vector& theta) {
  constexpr double kUnwritten = -0x1.23456789abcdep+999;
  Vector probe = Vector::Constant(kMostCompiledValues, kUnwritten);
  g(covariates.data(), y, theta.data(), probe.data(), data);
  const Index width = std::find(probe.begin(), probe.end(), kUnwritten) - probe.begin();
  auto evaluate = [g, data, width, x = std::make_shared<RowMajor<double>>(std::move(covariates))](
                      Block rows, MatrixView outcomes, const Vector& at,
                      const Integrand::Use& use) {
    // The spare room keeps a g that writes more values than it did at first inside the buffer.
    Vector values(outcomes.size() * width + kMostCompiledValues);
    for (Index node = 0, line = 0; node < outcomes.cols(); ++node) {
      for (Index k = 0; k < rows.size; ++k, ++line) {
        g(x->row(rows.begin + k).data(), outcomes(k, node), at.data(), &values(line * width), data);
      }
    }
    use(strided(values.data(), outcomes.size(), width, width, 1));
  };
  return {std::move(evaluate), width, true};
}

CustomEquation::CustomEquation(std::shared_ptr<const Score> score, Imputations imputations,
                               Interpolation interpolation, Integrand moment, Integrand derivative,
                               bool searched)
    : score_(std::move(score)),
      imputations_(std::move(imputations)),
      interpolation_(std::move(interpolation)),
      moment_(std::move(moment)),
      derivative_(std::move(derivative)) {
  if (!searched || score_->imputed.cols() == 0) return;
  if (score_->y.size() > 0) {
    sketch_ = std::make_shared<CustomEquation>(std::make_shared<Score>(score_->observed_part()),
                                               Imputations{}, Interpolation{}, moment_, Integrand{},
                                               false);
  }
  Index nodes = 0;
  for (const auto& imputation : imputations_) nodes += imputation->size();
  if (nodes > kMostKeptNodes / score_->size()) return;
  for (const auto& imputation : imputations_)
    kept_.push_back(imputation->nodes(score_->rows, {0, imputation->size()}));
}

std::vector<Block> CustomEquation::blocks(const Integrand& integrand) const {
  std::vector<Block> all;
  const Index sources = score_->sources;
  for (const Block sample : {Block{0, sources}, Block{sources, score_->size() - sources}}) {
    for_tiles(sample, integrand.thread_safe ? 32 : lines_per_call(integrand),
              [&](Block block) { all.push_back(block); });
  }
  return all;
}

Matrix CustomEquation::averaged(const Integrand& integrand, Block rows, const Vector& theta) const {
  Matrix sum = Matrix::Zero(rows.size, integrand.width);
  const auto own = [&](const auto& all) { return all.segment(rows.begin, rows.size); };
  const Index per_call = std::max<Index>(1, lines_per_call(integrand) / rows.size);
  for (Index r = 0; r < Index(imputations_.size()); ++r) {
    const Imputation& imputation = *imputations_[r];
    const auto add_all = [&](const Nodes& nodes, Index first_row) {
      const bool equal = nodes.weights.size() == 0;
      const Vector factors =
          own(score_->imputed.col(r)) * (equal ? 1 / double(imputation.size()) : 1);
      for_tiles({0, nodes.values.cols()}, per_call, [&](Block call) {
        const auto part = [&](const Matrix& all) {
          return all.block(first_row, call.begin, rows.size, call.size);
        };
        add_values(integrand, rows, theta, part(nodes.values), factors,
                   equal ? MatrixView(nodes.weights) : part(nodes.weights), sum);
      });
    };
    if (!kept_.empty()) {
      add_all(kept_[r], rows.begin);
      continue;
    }
    for_tiles({0, imputation.size()}, per_call * ceil_div(32, per_call),
              [&](Block which) { add_all(imputation.nodes(own(score_->rows), which), 0); });
  }
  return sum;
}

Matrix CustomEquation::interpolated(const Integrand& integrand, Block rows,
                                    const Vector& theta) const {
  const Vector& outcomes = interpolation_.outcomes;
  Matrix weights = Matrix::Zero(rows.size, outcomes.size());
  for (Index r = 0; r < score_->imputed.cols(); ++r) {
    weights += score_->imputed.col(r).segment(rows.begin, rows.size).asDiagonal() *
               interpolation_.weights[r].middleRows(rows.begin, rows.size);
  }
  Matrix sum = Matrix::Zero(rows.size, integrand.width);
  const Index per_call = std::max<Index>(1, lines_per_call(integrand) / rows.size);
  for_tiles({0, outcomes.size()}, per_call, [&](Block call) {
    const Matrix y = outcomes.segment(call.begin, call.size).transpose().replicate(rows.size, 1);
    add_values(integrand, rows, theta, y, Vector::Ones(rows.size),
               weights.middleCols(call.begin, call.size), sum);
  });
  return sum;
}

Matrix CustomEquation::score_of(const Integrand& integrand, Block rows, const Vector& theta) const {
  Matrix sum = averaged(integrand, rows, theta);
  if (!interpolation_.weights.empty()) {
    const Matrix exact = interpolated(integrand, rows, theta);
    const Index per_moment = integrand.width / moment_.width;
    for (Index j = 0; j < sum.cols(); ++j) {
      if (interpolation_.applies[j / per_moment]) sum.col(j) = exact.col(j);
    }
  }
  if (rows.begin < score_->y.size()) {
    add_values(integrand, rows, theta, score_->y.segment(rows.begin, rows.size),
               score_->observed.segment(rows.begin, rows.size), Matrix(), sum);
  }
  return sum;
}

Matrix CustomEquation::scores(const Vector& theta) const {
  Matrix result(score_->size(), moment_.width);
  const std::vector<Block> all = blocks(moment_);
  parallel_for_if(moment_.thread_safe, Index(all.size()), [&](Index k) {
    auto own = result.middleRows(all[k].begin, all[k].size);
    const Matrix scores = score_of(moment_, all[k], theta);
    if (mixes(all[k])) {
      multiply_tile(scores, mixing_.transpose(), own);
    } else {
      own = scores;
    }
  });
  return result;
}

std::optional<Matrix> CustomEquation::jacobian(const Vector& theta, const Vector& weights) const {
  if (derivative_.width == 0) return std::nullopt;
  Matrix total = Matrix::Zero(moment_.width, theta.size());
  for (const Block rows : blocks(derivative_)) {
    Matrix slopes = score_of(derivative_, rows, theta);
    if (weights.size() > 0) slopes = weights.segment(rows.begin, rows.size).asDiagonal() * slopes;
    const Vector sums = slopes.colwise().sum();
    const Matrix own = sums.reshaped(theta.size(), moment_.width).transpose();
    total += mixes(rows) ? multiply(mixing_, own) : own;
  }
  return total;
}

}  // namespace tlgee
