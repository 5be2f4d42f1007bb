#pragma once

#include <bit>

#include "perturbations/draws.h"

namespace jostle {

// A keyed shuffle of the numbers below `size` that needs no table: a Feistel network on the
// smallest even number of bits that holds them, applied again until the result is in range.
class Permutation {
 public:
  Permutation(uint64_t size, const Draws& draws)
      : size_(size),
        half_(std::max((static_cast<int>(std::bit_width(size - 1)) + 1) / 2, kLeastHalf)),
        draws_(draws) {}

  uint64_t operator()(uint64_t position) const {
    const uint64_t mask = (uint64_t{1} << half_) - 1;
    do {
      uint64_t left = position >> half_;
      uint64_t right = position & mask;
      for (uint32_t round = 0; round < kRounds; ++round) {
        left ^= draws_.of_element(static_cast<uint32_t>(right), round)[0] & mask;
        std::swap(left, right);
      }
      position = left << half_ | right;
    } while (position >= size_);
    return position;
  }

 private:
  static constexpr uint32_t kRounds = 6;
  static constexpr int kLeastHalf = 4;  // fewer bits would mix poorly

  uint64_t size_;
  int half_;
  Draws draws_;
};

}  // namespace jostle
