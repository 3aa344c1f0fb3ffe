#include "learn/network.hpp"

#include <cmath>

namespace tlgee {
namespace {

using Layers = std::vector<Layer>;
/// A column for each row of data.
using Batch = Eigen::MatrixXf;

constexpr Index kParts = 5;     // one is held out to stop on
constexpr Index kFewRows = 20;  // fewer held-out rows than this have none to spare

Layers zeros_like(Layers layers) {
  for (Layer& layer : layers) layer.weights.setZero(), layer.bias.setZero();
  return layers;
}

/// He's uniform start for the hidden layers. The output starts at the best constant.
Layers initial_layers(Index inputs, Index width, Index depth, float constant, Random random) {
  Layers layers(depth + 1);
  std::uint64_t counter = 0;
  for (Index k = 0; k < depth; ++k) {
    layers[k] = {Eigen::MatrixXf(width, k == 0 ? inputs : width), Eigen::VectorXf(width)};
    const double span = std::sqrt(6.0 / double(layers[k].weights.cols()));
    for (float& w : layers[k].weights.reshaped())
      w = float(span * (random.uniform(counter++) - 0.5));
    for (float& b : layers[k].bias) b = float(random.uniform(counter++) - 0.5);
  }
  layers[depth] = {Eigen::MatrixXf::Zero(1, width), Eigen::VectorXf::Constant(1, constant)};
  return layers;
}

/// Forward and backward passes, with buffers that are reused between batches.
class Passes {
 public:
  explicit Passes(const Layers& layers) : layers_(layers), inputs_(layers.size()) {}

  Batch& input() { return inputs_[0]; }

  Singles forward() {
    for (std::size_t k = 0; k + 1 < layers_.size(); ++k) {
      Batch& next = inputs_[k + 1];
      next.noalias() = layers_[k].weights * inputs_[k];
      for (auto units : next.colwise()) units = (units + layers_[k].bias).cwiseMax(0.0F);
    }
    const Layer& last = layers_.back();
    return (inputs_.back().transpose() * last.weights.reshaped()).array() + last.bias(0);
  }

  /// `slope` is the loss's derivative in each output of the last forward pass.
  void backward(const Singles& slope, Layers& gradient) {
    const Eigen::VectorXf outer = slope, ones = Eigen::VectorXf::Ones(slope.size());
    gradient.back().weights = (inputs_.back() * outer).transpose();
    gradient.back().bias(0) = outer.sum();
    delta_.noalias() = layers_.back().weights.row(0).transpose() * outer.transpose();
    for (std::size_t k = layers_.size() - 1; k-- > 0;) {
      delta_ = (inputs_[k + 1].array() > 0).select(delta_.array(), 0.0F);
      gradient[k].weights.noalias() = delta_ * inputs_[k].transpose();
      gradient[k].bias.noalias() = delta_ * ones;
      if (k == 0) break;
      below_.noalias() = layers_[k].weights.transpose() * delta_;
      delta_.swap(below_);
    }
  }

 private:
  const Layers& layers_;
  std::vector<Batch> inputs_;
  Batch delta_, below_;
};

Singles outputs(const Layers& layers, const RowMajor<float>& inputs) {
  Singles fit(inputs.rows());
  for_blocks(inputs.rows(), 4096, [&](Block block) {
    Passes passes(layers);
    for_tiles(block, 256, [&](Block tile) {
      passes.input() = inputs.middleRows(tile.begin, tile.size).transpose();
      fit.segment(tile.begin, tile.size) = passes.forward();
    });
  });
  return fit;
}

/// Adam with decoupled weight decay (Loshchilov and Hutter, 2019).
class Adam {
 public:
  Adam(const Layers& layers, float decay)
      : mean_(zeros_like(layers)), square_(mean_), decay_(decay) {}

  void step(Layers& layers, const Layers& gradient, float rate) {
    ++steps_;
    const auto length =
        float(rate * std::sqrt(1 - std::pow(0.999, steps_)) / (1 - std::pow(0.9, steps_)));
    const auto update = [&](auto& value, const auto& slope, auto& mean, auto& square, float keep) {
      // The offsets keep the averages of dead units out of the slow subnormal range.
      mean.array() = 0.9F * mean.array() + 0.1F * slope.array() + 1e-25F;
      square.array() = 0.999F * square.array() + 0.001F * slope.array().square() + 1e-25F;
      value.array() =
          keep * value.array() - length * mean.array() / (square.array().sqrt() + 1e-8F);
    };
    for (std::size_t k = 0; k < layers.size(); ++k) {
      update(layers[k].weights, gradient[k].weights, mean_[k].weights, square_[k].weights,
             1 - rate * decay_);
      update(layers[k].bias, gradient[k].bias, mean_[k].bias, square_[k].bias, 1.0F);
    }
  }

 private:
  Layers mean_, square_;
  float decay_;
  int steps_ = 0;
};

struct Trained {
  Layers layers;
  Singles held_out = {};  ///< The loss at each held-out row.
};

/// Whether a held-out loss is below the rival's even without the row that favours it most. The
/// divergences are heavy-tailed, so one row far out could otherwise vouch for an overfitted model.
bool beats(const Singles& loss, const Singles& rival) {
  const Eigen::ArrayXd gain = (rival - loss).cast<double>();
  return gain.sum() > (gain.size() < kFewRows ? 0 : gain.maxCoeff());
}

Trained train(Layers layers, const RowMajor<float>& inputs, const Task& task, Indices rows,
              const Indices& held, const NetworkOptions& options, Random random) {
  const RowMajor<float> held_inputs = inputs(held, Eigen::placeholders::all);
  const Task held_task = task.take(held);
  const float mean_weight = task.weights(rows).mean();
  Task batch_task{task.loss, {}, {}, {}, task.lower, task.upper};
  Layers gradient = zeros_like(layers), average = layers;
  Passes passes(layers);
  Adam adam(layers, options.weight_decay);
  LossTerms loss;
  Trained best{layers};
  const auto improves = [&] {
    const Singles fit = outputs(average, held_inputs).max(task.lower).min(task.upper);
    held_task.evaluate({0, held.size()}, fit, loss);
    const bool contested = options.patience > 0 && best.held_out.size() > 0;
    if (contested && !beats(loss.value, best.held_out)) return false;
    best = {average, loss.value};
    return true;
  };
  if (held.size() > 0) improves();

  // A running average of the weights removes most of the noise of the mini-batches.
  const Index batches = ceil_div(rows.size(), options.batch_size);
  const float forgetting = 1.0F / float(std::clamp<Index>(batches, 10, 200));
  for (Index epoch = 0, idle = 0; epoch < options.epochs; ++epoch) {
    const Random shuffle = random.child(epoch);
    for (Index i = 1; i < rows.size(); ++i) std::swap(rows(i), rows(shuffle.bits(i) % (i + 1)));
    for_tiles({0, rows.size()}, ceil_div(rows.size(), batches), [&](Block batch) {
      poll_interrupt();
      const auto chosen = rows.segment(batch.begin, batch.size);
      passes.input().resize(inputs.cols(), batch.size);
      for (Index i = 0; i < batch.size; ++i) passes.input().col(i) = inputs.row(chosen(i));
      batch_task.response = task.response(chosen);
      batch_task.weights = task.weights(chosen) / (mean_weight * float(batch.size));
      batch_task.evaluate({0, batch.size}, passes.forward(), loss);
      passes.backward(loss.gradient, gradient);
      adam.step(layers, gradient, options.learning_rate);
      for (std::size_t k = 0; k < layers.size(); ++k) {
        average[k].weights += forgetting * (layers[k].weights - average[k].weights);
        average[k].bias += forgetting * (layers[k].bias - average[k].bias);
      }
    });
    if (held.size() == 0) continue;
    idle = improves() ? 0 : idle + 1;
    // A small sample takes few steps an epoch, so it waits for longer.
    if (idle >= std::max<Index>(options.patience, 1) && idle * batches >= 100) break;
  }
  return held.size() > 0 ? best : Trained{average};
}

}  // namespace

Singles NetworkModel::predict(const BinnedFeatures& features) const {
  return outputs(layers, features.dense()).max(lower).min(upper);
}

std::pair<double, Layers> NetworkModel::gradient(const BinnedFeatures& features,
                                                 const Task& task) const {
  Passes passes(layers);
  passes.input() = features.dense().topRows(task.rows()).transpose();
  LossTerms loss;
  task.evaluate({0, task.rows()}, passes.forward(), loss);
  Layers slopes = zeros_like(layers);
  passes.backward(loss.gradient / float(task.rows()), slopes);
  return {loss.value.cast<double>().mean(), slopes};
}

std::shared_ptr<Model> Network::fit(const BinnedFeatures& features, const Task& task,
                                    Random random) const {
  const RowMajor<float> inputs = features.dense();
  const auto depths = static_cast<Index>(options_.depths.size());
  std::vector<Trained> trials(options_.widths.size() * depths);
  const Indices parts = random_parts(task, kParts, random);
  const bool validates = (options_.patience > 0 || trials.size() > 1) && parts.maxCoeff() > 0;
  const Index held_part = validates ? parts.maxCoeff() : kParts;
  parallel_for(Index(trials.size()), [&](Index k) {
    const Random own = random.child(k);
    Layers start = initial_layers(inputs.cols(), options_.widths[k / depths],
                                  options_.depths[k % depths], float(task.best_constant()), own);
    trials[k] = train(std::move(start), inputs, task, rows_labelled(parts, held_part, false),
                      rows_labelled(parts, held_part), options_, own);
  });
  auto best = trials.begin();
  for (auto trial = best + 1; validates && trial != trials.end(); ++trial) {
    if (beats(trial->held_out, best->held_out)) best = trial;
  }
  return std::make_shared<NetworkModel>(std::move(best->layers), task.lower, task.upper);
}

}  // namespace tlgee
