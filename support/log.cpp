#include "support/log.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

namespace jostle {
namespace {

spdlog::logger& logger() {
  static const auto instance = [] {
    auto made = spdlog::stderr_logger_mt("jostle");
    made->set_pattern("%v");
    return made;
  }();
  return *instance;
}

}  // namespace

void write_log(const std::string& line) { logger().info(line); }

void silence_log() { logger().set_level(spdlog::level::off); }

}  // namespace jostle
