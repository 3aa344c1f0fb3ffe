#include "bindings/bindings.hpp"
#include "learn/divergence.hpp"
#include "learn/kernel.hpp"
#include "learn/neighbours.hpp"
#include "learn/network.hpp"
#include "learn/sieve/sieve.hpp"
#include "learn/sieve/terms.hpp"

namespace tlgee::bindings {
namespace {

using sieve::Factor;
using sieve::SieveModel;

using FactorState = std::tuple<Index, int, float, std::vector<float>, float, float>;
using TermState = std::tuple<std::vector<FactorState>, float, double>;
using ProjectionState = std::pair<std::vector<std::pair<Index, float>>, Encoding>;
using LayerState = std::pair<Eigen::MatrixXf, Eigen::VectorXf>;

std::vector<TermState> state_of(const sieve::Terms& terms) {
  std::vector<TermState> states;
  for (const auto& term : terms) {
    auto& factors = std::get<0>(states.emplace_back(TermState{{}, term.centre, term.coefficient}));
    for (const Factor& f : term.product)
      factors.emplace_back(f.column, f.kind, f.knot, f.table, f.radius, f.offset);
  }
  return states;
}

std::vector<ProjectionState> state_of(const sieve::Projections& projections) {
  std::vector<ProjectionState> states;
  for (const auto& each : projections) states.emplace_back(each.weights, each.encoding);
  return states;
}

std::vector<LayerState> state_of(const std::vector<Layer>& layers) {
  std::vector<LayerState> states;
  for (const Layer& layer : layers) states.emplace_back(layer.weights, layer.bias);
  return states;
}

void bind_features(py::module_& module) {
  bind_class<Encoding>(module, "Encoding")
      .def_readonly("covariate", &Encoding::covariate)
      .def_property_readonly("linear_range",
                             [](const Encoding& e) {
                               if (e.kind != Encoding::number)
                                 return std::pair(-kInfinity, kInfinity);
                               return std::pair(e.centre + e.scale * e.low,
                                                e.centre + e.scale * e.high);
                             })
      .def(py::pickle(
          [](const Encoding& e) {
            return py::make_tuple(int(e.kind), e.covariate, e.centre, e.scale, e.low, e.high,
                                  e.knots, e.middles, e.level_bins, e.bins);
          },
          [](const py::tuple& state) {
            Encoding e;
            e.kind = Encoding::Kind(state[0].cast<int>());
            std::size_t position = 1;
            const auto read = [&](auto&... fields) {
              ((fields = state[position++].cast<std::decay_t<decltype(fields)>>()), ...);
            };
            read(e.covariate, e.centre, e.scale, e.low, e.high, e.knots, e.middles, e.level_bins,
                 e.bins);
            return e;
          }));
  bind_class<BinnedFeatures>(module, "BinnedFeatures")
      .def(py::init<MatrixView, const std::vector<Encoding>&>(), ReleaseGil())
      .def_static("plan", &BinnedFeatures::plan, py::arg(), py::arg(), py::arg(),
                  py::arg("untamed") = std::vector<Index>(), ReleaseGil())
      .def_property_readonly("width", &BinnedFeatures::width)
      .def("take", &BinnedFeatures::take, ReleaseGil())
      .def("join", &BinnedFeatures::join)
      .def("dense", &BinnedFeatures::dense, ReleaseGil());
}

void bind_task(py::module_& module) {
  bind_class<Loss>(module, "Loss");
  module.def("regression_loss", &regression_loss);
  module.def("divergence_loss", &divergence_loss);
  module.def("divergence_names", &divergence_names);
  bind_class<Task>(module, "Task")
      .def(py::init([](std::shared_ptr<Loss> loss, VectorView response, VectorView weights,
                       Indices groups, float lower, float upper) {
        return Task{loss, response.cast<float>(), weights.cast<float>(), groups, lower, upper};
      }))
      .def("evaluate", [](const Task& task, VectorView fit) {
        LossTerms terms;
        task.evaluate({0, task.rows()}, fit.cast<float>(), terms);
        return std::tuple<Vector, Vector, Vector>(terms.value.cast<double>(),
                                                  terms.gradient.cast<double>(),
                                                  terms.curvature.cast<double>());
      });
}

void bind_models(py::module_& module) {
  bind_class<Model>(module, "Model");
  bind_class<SieveModel, Model>(module, "SieveModel")
      .def(py::init([](const std::vector<TermState>& states,
                       const std::vector<ProjectionState>& sums, float lower, float upper) {
        sieve::Terms terms;
        for (const auto& [factors, centre, coefficient] : states) {
          auto& product = terms.emplace_back(sieve::Term{{}, 0, coefficient, centre}).product;
          for (const auto& [column, kind, knot, table, radius, offset] : factors) {
            product.push_back({column, Factor::Kind(kind), knot, table, radius, offset});
          }
        }
        sieve::Projections projections;
        for (const auto& [weights, encoding] : sums) projections.push_back({weights, encoding});
        return SieveModel(std::move(terms), std::move(projections), lower, upper);
      }))
      .def_property_readonly("terms", [](const SieveModel& model) { return state_of(model.terms); })
      .def_property_readonly("projections",
                             [](const SieveModel& model) { return state_of(model.projections); })
      .def("__reduce__", [](const SieveModel& model) {
        return py::make_tuple(py::type::of<SieveModel>(),
                              py::make_tuple(state_of(model.terms), state_of(model.projections),
                                             model.lower, model.upper));
      });
  bind_class<NetworkModel, Model>(module, "NetworkModel")
      .def(py::init([](const std::vector<LayerState>& states, float lower, float upper) {
        std::vector<Layer> layers;
        for (const auto& [weights, bias] : states) layers.push_back({weights, bias});
        return NetworkModel(std::move(layers), lower, upper);
      }))
      .def_property_readonly("layers",
                             [](const NetworkModel& model) { return state_of(model.layers); })
      .def("gradient",
           [](const NetworkModel& model, const BinnedFeatures& features, const Task& task) {
             const auto [loss, slopes] = model.gradient(features, task);
             return std::pair(loss, state_of(slopes));
           })
      .def("__reduce__", [](const NetworkModel& model) {
        return py::make_tuple(py::type::of<NetworkModel>(),
                              py::make_tuple(state_of(model.layers), model.lower, model.upper));
      });
}

}  // namespace

void bind_learn(py::module_& module) {
  bind_features(module);
  bind_task(module);
  bind_models(module);
  bind_class<Learner>(module, "Learner");
  bind_class<Sieve, Learner>(module, "Sieve")
      .def(py::init<Index, Index>())
      .def_readonly_static("BY_TESTS", &Sieve::kByTests)
      .def_readonly_static("BY_CROSS_VALIDATION", &Sieve::kByCrossValidation);
  bind_class<Network, Learner>(module, "Network")
      .def(py::init([](std::vector<Index> widths, std::vector<Index> depths, Index epochs,
                       Index patience, Index batch_size, float learning_rate, float weight_decay) {
        return Network({widths, depths, epochs, patience, batch_size, learning_rate, weight_decay});
      }));
  module.def("cross_fit", &cross_fit, ReleaseGil());
  module.def("cross_predict", &cross_predict, ReleaseGil());
  bind_class<NeighbourTree>(module, "NeighbourTree")
      .def(py::init([](RowMajor<float> points) {
        const py::gil_scoped_release released;
        return NeighbourTree(std::move(points));
      }))
      .def_property_readonly("points", &NeighbourTree::points)
      .def("query", &NeighbourTree::query, ReleaseGil())
      .def("__reduce__", [](const NeighbourTree& tree) {
        return py::make_tuple(py::type::of<NeighbourTree>(), py::make_tuple(tree.points()));
      });
  module.def("kernel_law", &kernel_law, ReleaseGil());
  module.def("choose_bandwidth", &choose_bandwidth, ReleaseGil());
}

}  // namespace tlgee::bindings
