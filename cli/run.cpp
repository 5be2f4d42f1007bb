#include "actors/run.h"

#include <csignal>
#include <iostream>

#include "cli/commands.h"
#include "cli/progress_display.h"
#include "results/summary.h"
#include "support/log.h"

namespace jostle::cli {
namespace {

// The first signal asks the job to stop. A second ends the process, which loses no stored row.
std::shared_ptr<std::atomic<bool>> stop_on_signals() {
  static const auto stop = std::make_shared<std::atomic<bool>>(false);
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { *stop = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
  return stop;
}

}  // namespace

int run(const RunOptions& options) {
  const JobOutcome outcome = [&] {
    ProgressDisplay display;
    return run_job({load_study(options.study), options.out, stop_on_signals()},
                   [&](const Progress& progress) { display.show(progress); });
  }();
  if (!outcome.complete) {
    log("Stopped. Finished trials are stored, and the same command resumes.");
    return kFailed;
  }
  std::cout << summary_table(outcome.summary);
  return kDone;
}

}  // namespace jostle::cli
