// The process's one log, on standard error. It hides spdlog, whose fmt differs from LibTorch's.
#pragma once

#include "support/text.h"

namespace jostle {

void write_log(const std::string& line);
void silence_log();

template <class... Parts>
void log(const Parts&... parts) {
  write_log(concat(parts...));
}

}  // namespace jostle
