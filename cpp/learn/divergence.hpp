// Density ratios by phi-divergence (Yan and Chen, 2024): the ratio rho = q / p minimises
//
//   E_p l1(rho) - E_q l2(rho),
//
// and minus that minimum is the divergence. The fit is f = log rho. The response is 0 on rows from
// p and 1 on rows from q, and the weights of the two samples have equal sums.
#pragma once

#include <string>
#include <vector>

#include "learn/loss.hpp"

namespace tlgee {

std::vector<std::string> divergence_names();
std::shared_ptr<Loss> divergence_loss(const std::string& name);

}  // namespace tlgee
