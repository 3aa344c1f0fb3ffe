#include "bindings/bindings.hpp"
#include "el/crossing.hpp"
#include "el/differences.hpp"
#include "el/dual.hpp"
#include "el/profile.hpp"

namespace tlgee::bindings {
namespace {

const char* name_of(DualStatus status) {
  switch (status) {
    case DualStatus::converged:
      return "converged";
    case DualStatus::outside_hull:
      return "outside_hull";
    case DualStatus::not_finite:
      return "not_finite";
    case DualStatus::iteration_limit:
      break;
  }
  return "iteration_limit";
}

}  // namespace

void bind_el(py::module_& module) {
  module.def(
      "solve_dual",
      [](StridedView scores) {
        DualSolution solution = solve_dual(scores);
        return std::tuple(solution.statistic, std::move(solution.multiplier),
                          std::move(solution.weights), name_of(solution.status), solution.rank,
                          solution.iterations);
      },
      ReleaseGil());

  bind_class<Problem>(module, "Problem")
      .def(py::init<std::shared_ptr<const Equation>, Indices, Index>())
      .def("scores", &Problem::scores, ReleaseGil())
      .def(
          "root",
          [](const Problem& self, const Vector& start) { return find_root(self, start).theta; },
          ReleaseGil())
      .def("jacobian", &summed_jacobian, ReleaseGil())
      .def("has_jumps", &has_jumps, ReleaseGil());

  bind_class<Profile>(module, "Profile")
      .def(py::init([](std::shared_ptr<const Problem> problem, const Vector& start) {
        const py::gil_scoped_release released;
        return Profile(std::move(problem), start);
      }))
      .def_property_readonly("estimate",
                             [](const Profile& self) { return self.coordinates().origin; })
      .def_property_readonly("axes", [](const Profile& self) { return self.coordinates().axes; })
      .def_property_readonly("moments",
                             [](const Profile& self) { return self.coordinates().slope.rows(); })
      .def_property_readonly("minimum", &Profile::minimum)
      .def_property_readonly("scores", &Profile::scores)
      .def_property_readonly("jumps", &Profile::jumps)
      .def_property_readonly("gain", &Profile::gain)
      .def(
          "statistic",
          [](const Profile& self, Vector shift, Matrix normals) {
            return self.statistic({shift, normals});
          },
          ReleaseGil())
      .def("distances_to", &Profile::distances_to, ReleaseGil());

  bind_class<Crossing>(module, "Crossing")
      .def(py::init([](std::shared_ptr<const Problem> problem, double start, double step,
                       VectorView hints) {
             const py::gil_scoped_release released;
             return Crossing(std::move(problem), start, step, hints);
           }),
           py::arg(), py::arg(), py::arg(), py::arg().noconvert(), py::keep_alive<1, 5>())
      .def_property_readonly("estimate", &Crossing::estimate)
      .def_property_readonly("orientation", &Crossing::orientation)
      .def("roots_around", &Crossing::roots_around, ReleaseGil())
      .def("interval", &Crossing::interval, ReleaseGil());
}

}  // namespace tlgee::bindings
