#pragma once

#include <ostream>

#include "results/store.h"

namespace jostle {

// With `places`, a last column says where each trial ran.
void export_trials(const StoreReader& store, std::ostream& out, bool places = false);

// A row for each combination of the named columns, with the mean of each metric, worst first.
void export_groups(const StoreReader& store, const std::vector<std::string>& by, std::ostream& out);

// A row for each trial and each class that the data has.
void export_classes(const StoreReader& store, std::ostream& out);

}  // namespace jostle
