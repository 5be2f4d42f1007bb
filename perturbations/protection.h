#pragma once

#include <string>
#include <vector>

namespace jostle {

// The part of a [[protect]] table that acts inside a kind.
struct Hardening {
  bool ecc = false;
  bool ecc_zeroes = false;  // a word with a detected error reads as zeros, not as it is
  uint32_t ecc_word = 64;   // the most data bits in a word
  bool triple = false;
  std::vector<std::string> shielded_bits;
  bool drift_compensation = false;

  bool guards_bits() const { return ecc || triple || !shielded_bits.empty(); }
};

}  // namespace jostle
