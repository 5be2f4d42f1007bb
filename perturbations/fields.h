#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "perturbations/arena.h"

namespace jostle {

// The values a key accepts, with the words that say so in an error.
struct Range {
  double low;
  double high;
  const char* description;

  bool contains(double value) const {
    return (value >= low && value <= high) || (std::isnan(value) && std::isinf(low));
  }
};

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kLargestFloat = std::numeric_limits<float>::max();
inline constexpr Range kAnyNumber{-kInfinity, kInfinity, "a number"};
inline constexpr Range kFinite{-kLargestFloat, kLargestFloat, "a finite number"};
inline constexpr Range kNotNegative{0, kLargestFloat, "a finite number that is not negative"};
inline constexpr Range kProbability{0, 1, "a probability from 0 to 1 (0.05 means 5%)"};

// One [[perturb]] table at one sweep point, as a kind reads it. Keys that no one reads are errors.
class Fields {
 public:
  virtual ~Fields() = default;

  virtual bool has(const std::string& key) = 0;

  // Required unless there is a fallback. The user may give a list, which makes it a sweep.
  virtual double number(const std::string& key, const Range& range,
                        std::optional<double> fallback) = 0;
  virtual std::vector<double> numbers(const std::string& key, const Range& range) = 0;

  // The position of the user's word among `options`. The first is the default.
  virtual size_t choice(const std::string& key, const std::vector<std::string>& options) = 0;

  virtual Arena& arena() = 0;

  // Throws an InputError that names the file and the key, followed by `problem`.
  [[noreturn]] virtual void reject(const std::string& key, const std::string& problem) = 0;
};

inline constexpr std::nullopt_t kRequired = std::nullopt;

}  // namespace jostle
