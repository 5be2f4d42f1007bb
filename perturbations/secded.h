// An extended Hamming code on up to 64 data bits: it corrects one error and detects two.
#pragma once

#include "perturbations/portable.h"

namespace jostle {

class Secded {
 public:
  JOSTLE_HD explicit Secded(uint32_t data_bits) : data_bits_(data_bits) {
    while ((1U << syndrome_bits_) < data_bits + syndrome_bits_ + 1) ++syndrome_bits_;
  }

  JOSTLE_HD uint32_t check_bits() const { return syndrome_bits_ + 1; }

  // The Hamming checks, and above them the parity of everything.
  JOSTLE_HD uint32_t checks_of(uint64_t data) const {
    const uint32_t hamming = hamming_of(data);
    return hamming | ((count_bits(data) + count_bits(hamming)) & 1U) << syndrome_bits_;
  }

  // Returns false, leaving `data` as it is, for an error that it detects but cannot correct.
  // Three errors or more may pass for one, and be made worse.
  JOSTLE_HD bool correct(uint64_t& data, uint32_t checks) const {
    const uint32_t syndrome = (hamming_of(data) ^ checks) & ((1U << syndrome_bits_) - 1);
    if ((count_bits(data) + count_bits(checks)) % 2 == 0) return syndrome == 0;
    if ((syndrome & (syndrome - 1)) == 0) return true;  // a check bit was wrong
    uint32_t bit = syndrome - 1;
    for (uint32_t power = 1; power < syndrome; power *= 2) --bit;
    if (bit >= data_bits_) return false;
    data ^= uint64_t{1} << bit;
    return true;
  }

 private:
  // Data bits take the positions from 3 on that are not powers of two. Mask k holds those whose
  // position has bit k.
  JOSTLE_HD static uint32_t hamming_of(uint64_t data) {
    constexpr auto kMasks = [] {
      Lanes<uint64_t, 7> masks{};
      for (uint32_t bit = 0, position = 3; bit < 64; ++position) {
        if ((position & (position - 1)) == 0) continue;
        for (int k = 0; k < 7; ++k) masks.lane[k] |= uint64_t{position >> k & 1U} << bit;
        ++bit;
      }
      return masks;
    }();
    uint32_t checks = 0;
    JOSTLE_UNROLL
    for (int k = 0; k < 7; ++k) checks |= (count_bits(data & kMasks[k]) & 1U) << k;
    return checks;
  }

  uint32_t data_bits_;
  uint32_t syndrome_bits_ = 2;
};

}  // namespace jostle
