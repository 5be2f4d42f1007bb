#include <iostream>

#include "cli/commands.h"
#include "results/csv_export.h"

namespace jostle::cli {

int export_rows(const std::filesystem::path& results, bool per_class) {
  (per_class ? export_classes : export_trials)(StoreReader(results), std::cout);
  return kDone;
}

}  // namespace jostle::cli
