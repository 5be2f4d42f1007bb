#pragma once

#include <stdexcept>

#include "support/text.h"

namespace jostle {

// Something the user supplied is wrong. The message names it and gives the remedy.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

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
