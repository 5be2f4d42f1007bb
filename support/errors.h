#pragma once

#include <cstdint>
#include <stdexcept>

#include "support/text.h"

namespace jostle {

// Why a request cannot be served. The numbers are the service's error codes.
enum class Refusal : uint8_t { kBadInput = 2, kNotFound, kConflict, kBusy };

// Something the user supplied is wrong. The message names it and gives the remedy.
class InputError : public std::runtime_error {
 public:
  explicit InputError(const std::string& message, Refusal why = Refusal::kBadInput)
      : std::runtime_error(message), why_(why) {}
  Refusal why() const { return why_; }

 private:
  Refusal why_;
};

template <class... Parts>
[[noreturn]] void refuse_as(Refusal why, const Parts&... parts) {
  throw InputError(concat(parts...), why);
}

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw InputError(concat(parts...));
}

// The input was acceptable but the run cannot go on.
template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw std::runtime_error(concat(parts...));
}

}  // namespace jostle
