#pragma once

#include <ATen/core/Tensor.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>

namespace jostle {

// Trials' outputs on their way to a subscriber. While it is full the job pauses. If no one asks for
// longer than its patience, it is abandoned: it drops what it holds, and the job goes on without
// it.
class OutputQueue {
 public:
  static constexpr uint64_t kCapacity = 64 << 20;

  struct Taken {
    std::vector<std::pair<std::string, at::Tensor>> outputs;
    uint64_t cursor;
    bool last;
  };

  explicit OutputQueue(std::chrono::duration<double> patience) : patience_(patience) {}

  void add(std::string name, at::Tensor output);
  void close();
  bool is_full();
  // Whether it will give nothing more.
  bool is_spent();

  // Drops those before the cursor, and waits a little for more. Refuses once it is abandoned.
  Taken take(uint64_t cursor);

 private:
  using Clock = std::chrono::steady_clock;
  void abandon_if_neglected();

  std::chrono::duration<double> patience_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::pair<std::string, at::Tensor>> held_;
  uint64_t first_ = 0;
  uint64_t bytes_ = 0;
  Clock::time_point attended_ = Clock::now();
  bool closed_ = false;
  bool abandoned_ = false;
};

}  // namespace jostle
