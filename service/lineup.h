#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace jostle {

// Which jobs run. Those that have had least time go first, and when one of them lacks a place or
// memory, a job that has had far more is paused for it. A paused job later resumes from its store.
class Lineup {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Lineup(size_t places) : places_(places) {}

  size_t size() const { return jobs_.size(); }
  // A suspect runs alone until it is cleared.
  void add(uint64_t job, bool suspect) { jobs_[job].suspect = suspect; }
  void remove(uint64_t job);
  bool has_suspects() const;

  // They count as running from now on.
  std::vector<uint64_t> start_some();
  std::optional<uint64_t> choose_one_to_pause();
  // Returns true if that clears a suspect.
  bool note_progress(uint64_t job);
  void put_back(uint64_t job, bool lacked_memory);

 private:
  struct Standing {
    Clock::duration had{};
    std::optional<Clock::time_point> started;
    std::optional<Clock::time_point> first_progress;
    Clock::time_point not_before;
    bool lacks_memory = false;
    bool pausing = false;
    bool suspect = false;

    Clock::duration had_by(Clock::time_point now) const {
      return started ? had + (now - *started) : had;
    }
  };

  void offer_freed_memory();

  size_t places_;
  std::map<uint64_t, Standing> jobs_;
};

}  // namespace jostle
