#include "actors/run.h"

#include <csignal>
#include <iostream>

#include "cli/commands.h"
#include "cli/progress_display.h"
#include "support/errors.h"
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

Shard parse_shard(const std::string& text) {
  constexpr uint32_t kMostShards = 100'000;
  Shard shard;
  char slash = 0;
  std::istringstream words(text);
  if (!(words >> shard.index >> slash >> shard.count) || slash != '/' || !words.eof() ||
      shard.index >= shard.count || shard.count > kMostShards) {
    refuse("--shard must be I/N, with I from 0 to N - 1 and N at most 100,000, not '", text, "'.");
  }
  return shard;
}

template <class Start>
JobOutcome with_display(bool events, Start start) {
  ProgressDisplay display;
  return start([&](const Progress& progress) {
    if (!events) return display.show(progress);
    std::cout << json_text({{"done", progress.done}, {"total", progress.total}}) << '\n'
              << std::flush;
  });
}

}  // namespace

int run(const RunOptions& options) {
  const JobOrder order{load_study(options.study), options.out, stop_on_signals(),
                       parse_shard(options.shard)};
  const JobOutcome outcome =
      with_display(options.events, [&](const auto& show) { return run_job(order, show); });
  if (!outcome.complete) {
    log("Stopped. Finished trials are stored, and the same command resumes.");
    return kFailed;
  }
  present(outcome.summary, options.out);
  return kDone;
}

int submit_study(SubmitOptions options) {
  if (options.token_file.empty()) options.token_file = token_file_in(options.root);
  const JobOrder order{load_study(options.study), {}, stop_on_signals()};
  const JobOutcome outcome =
      with_display(options.events, [&](const auto& show) { return submit(order, options, show); });
  if (options.detach) {
    std::cout << outcome.progress.job << '\n';
  } else {
    present(outcome.summary, options.out);
  }
  return kDone;
}

}  // namespace jostle::cli
