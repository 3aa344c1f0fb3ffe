#include "bindings/bindings.hpp"
#include "support/products.hpp"

namespace tlgee::bindings {
namespace {

// Held for good: importing it again would fail once the interpreter has begun to exit.
py::handle tick;

void check_interrupt() {
  const py::gil_scoped_acquire held_gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  tick();
}

void raise(const char* name, const std::exception& error) {
  py::set_error(py::module_::import("tlgee.errors").attr(name), error.what());
}

void translate(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const InputError& error) {
    raise("InputError", error);
  } catch (const ConvergenceError& error) {
    raise("ConvergenceError", error);
  }
}

}  // namespace

PYBIND11_MODULE(TLGEE_LEVEL, module) {
  make_fork_safe();
  module.def("set_tick", [](py::object function) {
    tick = function.release();
    set_interrupt_check(check_interrupt);
  });
  py::register_local_exception_translator(translate);
  module.def("thread_count", &thread_count);
  module.def("set_thread_count", &set_thread_count);
  module.def("set_thread_quota", &set_thread_quota);
  module.def(
      "cross", [](MatrixView left, MatrixView right) { return weighted_cross(left, {}, right); },
      ReleaseGil());
  module.def("multiply", &multiply, ReleaseGil());
  module.def("copy_rows", &copy_rows, ReleaseGil());
  bind_learn(module);
  bind_residual(module);
  bind_impute(module);
  bind_score(module);
  bind_el(module);
  bind_overlap(module);
}

}  // namespace tlgee::bindings
