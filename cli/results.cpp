// The commands that need only stored results.
#include <iostream>

#include "cli/commands.h"
#include "results/csv_export.h"
#include "results/merge.h"
#include "results/report.h"
#include "results/summary.h"
#include "support/files.h"
#include "support/log.h"

namespace jostle::cli {

void present(const Json& summary, const std::filesystem::path& folder) {
  if (!folder.empty()) write_report({{folder.string(), summary}}, folder / "report.html");
  std::cout << summary_table(summary);
}

int export_rows(const ExportOptions& options) {
  const StoreReader store(options.results);
  if (!options.group_by.empty()) {
    export_groups(store, options.group_by, std::cout);
  } else if (options.per_class) {
    export_classes(store, std::cout);
  } else {
    export_trials(store, std::cout, options.places);
  }
  return kDone;
}

int merge(const FoldersOptions& options) {
  merge_shards(options.folders, options.out);
  const Json summary = summarise(StoreReader(options.out));
  write_summary(summary, options.out);
  present(summary, options.out);
  return kDone;
}

int report(const FoldersOptions& options) {
  Json runs;
  for (const auto& folder : options.folders) runs[folder.string()] = summarise(StoreReader(folder));
  const auto path = options.out.empty() ? options.folders.front() / "report.html" : options.out;
  write_report(runs, path);
  log("Wrote ", path.string());
  return kDone;
}

int check(const CheckOptions& options) {
  const auto verdicts = judge_results(options);
  if (!options.junit.empty())
    write_atomically(options.junit, [&](std::ostream& out) { write_junit(verdicts, out); });
  for (const Verdict& verdict : verdicts) {
    std::cout << (verdict.regressed ? "WORSE  " : "ok     ") << verdict.point << ": "
              << verdict.finding << '\n';
  }
  const auto regressed = std::ranges::count_if(verdicts, &Verdict::regressed);
  std::cout << regressed << " of " << counted(verdicts.size(), "point")
            << " worse beyond chance.\n";
  return regressed == 0 ? kDone : kFailed;
}

}  // namespace jostle::cli
