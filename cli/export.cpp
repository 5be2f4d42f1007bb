#include <iostream>

#include "cli/commands.h"
#include "results/csv_export.h"

namespace jostle::cli {

int export_rows(const ExportOptions& options) {
  const StoreReader store(options.results);
  if (!options.group_by.empty()) {
    export_groups(store, options.group_by, std::cout);
  } else {
    (options.per_class ? export_classes : export_trials)(store, std::cout);
  }
  return kDone;
}

}  // namespace jostle::cli
