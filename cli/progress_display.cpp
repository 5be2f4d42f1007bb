#include "cli/progress_display.h"

#include <unistd.h>

#include <iomanip>
#include <iostream>

#include "support/log.h"

namespace jostle::cli {
namespace {

std::string duration_text(double seconds) {
  const auto whole = static_cast<uint64_t>(std::min(std::ceil(seconds), 1e9));
  if (whole < 60) return concat(whole, " s");
  if (whole < 3600) return concat(whole / 60, " min ", whole % 60, " s");
  return concat(whole / 3600, " h ", whole / 60 % 60, " min");
}

std::string describe(const Progress& progress) {
  const double rate = progress.trials_per_second;
  std::string text = concat(
      count_text(progress.done), "/", count_text(progress.total), " trials, ",
      rate >= 100 ? count_text(std::llround(rate)) : concat(std::setprecision(3), rate), "/s");
  if (progress.done == progress.total || rate == 0) return text;
  return concat(text, ", ",
                duration_text(static_cast<double>(progress.total - progress.done) / rate), " left");
}

}  // namespace

ProgressDisplay::ProgressDisplay() : on_terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressDisplay::~ProgressDisplay() {
  if (bar_drawn_) std::cerr << '\n';
}

void ProgressDisplay::show(const Progress& progress) {
  if (std::exchange(last_done_, progress.done) == progress.done) return;
  if (on_terminal_) {
    constexpr uint64_t kWidth = 24;
    const uint64_t filled = kWidth * progress.done / progress.total;
    std::cerr << concat("\r[", std::string(filled, '#'), std::string(kWidth - filled, '.'), "] ",
                        describe(progress), "\x1b[K");
    bar_drawn_ = true;
    return;
  }
  const auto now = std::chrono::steady_clock::now();
  if (now < next_line_ && progress.done < progress.total) return;
  next_line_ = now + std::chrono::seconds(5);
  log(describe(progress));
}

}  // namespace jostle::cli
