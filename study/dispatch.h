#pragma once

#include <chrono>

#include "study/schedule.h"

namespace jostle {

// Hands a schedule's trials to evaluators, each in a team of those on one device. When nothing is
// left, an idle team repeats what another has held for long, and the first answer counts. So
// neither a slow device nor a lost one holds up the finish.
class Dispatch {
 public:
  // Spans are multiples of `group` where they can be, and never longer than `longest`.
  Dispatch(Schedule& schedule, uint32_t group, uint32_t longest)
      : schedule_(schedule), group_(group), longest_(longest) {}

  // Returns its number.
  size_t add_hand(size_t team);
  bool is_idle(size_t hand) const { return !hands_[hand].lost && !hands_[hand].span; }

  std::optional<TrialSpan> assign(size_t hand);
  // Returns whether this is the first answer for the hand's span.
  bool complete(size_t hand);
  void lose(size_t hand);

 private:
  using Clock = std::chrono::steady_clock;
  using Key = std::pair<uint32_t, uint32_t>;

  struct Hand {
    size_t team;
    uint32_t next_span = 1;
    std::optional<TrialSpan> span;
    Clock::time_point began;
    bool lost = false;
  };

  struct Held {
    TrialSpan span;
    Clock::time_point since;
    std::vector<size_t> teams;
  };

  Schedule& schedule_;
  uint32_t group_;
  uint32_t longest_;
  std::vector<Hand> hands_;
  std::map<Key, Held> held_;
};

}  // namespace jostle
