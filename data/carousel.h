// Streamed batches come round in order, through a few slots on the device. An evaluator gets on
// at whichever batch is passing and stays for whole turns, so each upload serves every trial in
// flight. A ticket numbers one pass of one batch.
#pragma once

#include <algorithm>
#include <cstdint>
#include <set>

namespace jostle {

class Carousel {
 public:
  static constexpr uint64_t kSlots = 3;

  // Returns the rider's first ticket: the oldest that is still in a slot.
  uint64_t board() { return *held_.insert(loaded_ - std::min(loaded_, kSlots)); }

  // The rider is done with `ticket`, and wants the next unless it is leaving.
  void pass(uint64_t ticket, bool leaving) {
    held_.erase(held_.find(ticket));
    if (!leaving) held_.insert(ticket + 1);
  }

  bool is_loaded(uint64_t ticket) const { return ticket < loaded_; }
  bool can_load() const { return !held_.empty() && loaded_ < *held_.begin() + kSlots; }
  uint64_t take_ticket_to_load() { return loaded_++; }

 private:
  uint64_t loaded_ = 0;
  std::multiset<uint64_t> held_;  // the ticket that each rider is using or waiting for
};

}  // namespace jostle
