#include "bindings/bindings.hpp"
#include "overlap/column_support.hpp"

namespace tlgee::bindings {

void bind_overlap(py::module_& module) {
  module.def("compare_ranges", &compare_ranges, ReleaseGil());
  module.def("count_levels", &count_levels, ReleaseGil());
}

}  // namespace tlgee::bindings
