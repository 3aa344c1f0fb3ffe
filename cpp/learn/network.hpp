// A fully connected ReLU network, trained by Adam on mini-batches with early stopping.
#pragma once

#include "learn/learner.hpp"

namespace tlgee {

struct Layer {
  Eigen::MatrixXf weights;  ///< Outputs x inputs.
  Eigen::VectorXf bias;
};

struct NetworkModel : Model {
  NetworkModel(std::vector<Layer> all, float least, float most)
      : layers(std::move(all)), lower(least), upper(most) {}
  Singles predict(const BinnedFeatures& features) const override;

  /// The task's mean loss and its derivative in each weight.
  std::pair<double, std::vector<Layer>> gradient(const BinnedFeatures& features,
                                                 const Task& task) const;

  std::vector<Layer> layers;
  float lower, upper;
};

struct NetworkOptions {
  /// Every pair of these is tried, and the one with the least held-out loss is kept.
  std::vector<Index> widths, depths;
  Index epochs;    ///< The most passes over the data.
  Index patience;  ///< Epochs without a better held-out loss before it stops; 0 never stops early.
  Index batch_size;
  float learning_rate, weight_decay;
};

class Network : public Learner {
 public:
  explicit Network(NetworkOptions options) : options_(std::move(options)) {}
  std::shared_ptr<Model> fit(const BinnedFeatures& features, const Task& task,
                             Random random) const override;

 private:
  NetworkOptions options_;
};

}  // namespace tlgee
