#include "bindings/bindings.hpp"
#include "learn/residual/cell_search.hpp"
#include "learn/residual/components.hpp"
#include "learn/residual/ridge.hpp"
#include "support/nonnegative.hpp"

namespace tlgee::bindings {
namespace {

using CutState = std::tuple<Index, Index, float>;
using GridStates = std::vector<std::vector<CutState>>;

GridStates get_grid_states(const Smoother& smoother) {
  GridStates states;
  for (const Grid& grid : smoother.grids) {
    auto& cuts = states.emplace_back();
    for (const Cut& cut : grid) cuts.emplace_back(cut.feature, cut.resolution, cut.offset);
  }
  return states;
}

Smoother make_smoother(const GridStates& states, double shrinkage) {
  Smoother smoother{{}, shrinkage};
  for (const auto& cuts : states) {
    Grid& grid = smoother.grids.emplace_back();
    for (const auto& [feature, resolution, offset] : cuts)
      grid.push_back({feature, resolution, offset});
  }
  return smoother;
}

}  // namespace

void bind_residual(py::module_& module) {
  module.def("joint_labels", &joint_labels, ReleaseGil());
  module.def("solve_nonnegative", &solve_nonnegative);
  bind_class<Ridge, Learner>(module, "Ridge").def(py::init<>());
  bind_class<Smoother>(module, "Smoother")
      .def(py::init(&make_smoother))
      .def_property_readonly("grids", &get_grid_states)
      .def_readonly("shrinkage", &Smoother::shrinkage)
      .def("__reduce__", [](const Smoother& smoother) {
        return py::make_tuple(py::type::of<Smoother>(),
                              py::make_tuple(get_grid_states(smoother), smoother.shrinkage));
      });
  // It holds views, so no argument may be a converted copy.
  bind_class<SmootherInput>(module, "SmootherInput")
      .def(py::init([](const BinnedFeatures& features, MatrixView covariates, VectorView weights,
                       IndicesView clusters) {
             return SmootherInput{{features, covariates}, weights, clusters};
           }),
           py::arg(), py::arg().noconvert(), py::arg().noconvert(), py::arg().noconvert(),
           py::keep_alive<1, 2>(), py::keep_alive<1, 3>(), py::keep_alive<1, 4>(),
           py::keep_alive<1, 5>());
  module.def("apply_smoother", &apply_smoother, ReleaseGil());
  module.def("apply_smoother_transpose", &apply_smoother_transpose, ReleaseGil());
  module.def(
      "draw_forest",
      [](const SmootherInput& input, VectorView fit, std::uint64_t seed) {
        return draw_forest(input, fit, Random(seed));
      },
      ReleaseGil());
  module.def(
      "list_level_effects",
      [](const SmootherInput& input, VectorView residuals) {
        return list_level_effects(input, residuals);
      },
      ReleaseGil());
  module.def(
      "search_grid_effects",
      [](const SmootherInput& input, VectorView residuals, std::uint64_t seed) {
        return search_grid_effects(input, residuals, Random(seed));
      },
      ReleaseGil());
  bind_class<CellSearch>(module, "CellSearch")
      .def(py::init([](const SmootherInput& input, Indices rows, Indices groups) {
             return CellSearch(input.grid_input, std::move(rows), std::move(groups));
           }),
           py::keep_alive<1, 2>())
      .def("set_residuals", &CellSearch::set_residuals)
      .def("compute_z", &CellSearch::compute_z, ReleaseGil())
      .def("find_best", &CellSearch::find_best, ReleaseGil())
      .def("refine", &CellSearch::refine, ReleaseGil());
}

}  // namespace tlgee::bindings
