// Tests of whether trials are worse than others, or than a limit. They work on harm: higher is
// worse.
#pragma once

#include <vector>

namespace jostle {

// The chance of seeing this much, if `harms` exceed 0 by nothing on average. A one-sided t-test.
double chance_of_excess(const std::vector<double>& harms);

// The same for `harms` against `reference` raised by `tolerance`. If they are `paired`, they have
// one length, and equal positions had the same draws. Harms that are `unbounded` are not negative,
// and are first squeezed to between 0 and 1, so that one infinite value decides nothing alone.
double chance_of_excess(std::vector<double> harms, std::vector<double> reference, double tolerance,
                        bool paired, bool unbounded);

// The chance of this few successes or fewer.
double chance_of_so_few(size_t successes, size_t tries, double probability);

// Holm's rule: which chances are too small, with at most `alpha` risk of naming any wrongly.
std::vector<bool> beyond_chance(const std::vector<double>& chances, double alpha);

}  // namespace jostle
