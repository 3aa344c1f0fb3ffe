#pragma once

#include <pybind11/eigen.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "support/parallel.hpp"

namespace tlgee::bindings {

namespace py = pybind11;

using ReleaseGil = py::call_guard<py::gil_scoped_release>;

/// A class held by shared pointer. It reports the module that picks the instruction level as its
/// own, so that a pickle loads on a machine with another level.
template <class Class, class... Bases>
auto bind_class(py::module_& module, const char* name) {
  py::class_<Class, Bases..., std::shared_ptr<Class>> bound(module, name, py::module_local());
  bound.attr("__module__") = "tlgee._core";
  return bound;
}

/// A class that is built from its fields, in order, and pickled as them.
template <class Class, class Base, class... Fields>
auto bind_record(py::module_& module, const char* name, Fields Class::*... fields) {
  return bind_class<Class, Base>(module, name)
      .def(py::init<Eigen::Ref<const Fields>...>())
      .def("__reduce__", [fields...](const Class& self) {
        return py::make_tuple(py::type::of<Class>(), py::make_tuple(self.*fields...));
      });
}

void bind_learn(py::module_& module);
void bind_residual(py::module_& module);
void bind_impute(py::module_& module);
void bind_score(py::module_& module);
void bind_el(py::module_& module);
void bind_overlap(py::module_& module);

}  // namespace tlgee::bindings
