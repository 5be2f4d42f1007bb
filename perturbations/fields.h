#pragma once

#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "perturbations/arena.h"
#include "perturbations/protection.h"
#include "perturbations/target.h"
#include "support/csv.h"

namespace jostle {

// The values a key accepts, with the words that say so in an error.
struct Range {
  double low;
  double high;
  const char* description;
  bool whole = false;

  bool contains(double value) const {
    return (value >= low && value <= high && (!whole || value == std::floor(value))) ||
           (std::isnan(value) && std::isinf(low));
  }
};

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kLargestFloat = std::numeric_limits<float>::max();
inline constexpr Range kAnyNumber{-kInfinity, kInfinity, "a number"};
inline constexpr Range kFinite{-kLargestFloat, kLargestFloat, "a finite number"};
inline constexpr Range kNotNegative{0, kLargestFloat, "a finite number that is not negative"};
inline constexpr Range kProbability{0, 1, "a probability from 0 to 1 (0.05 means 5%)"};

// A tensor from a user's file, in row-major order.
struct HostTensor {
  std::vector<int64_t> sizes;
  std::vector<float> values;
};

// What a kind tells the study about one stage, beside its parameters.
struct Claims {
  std::string format;                        // if it holds values in another than their own
  std::optional<uint64_t> distinct_trials;   // if it has only so many
  std::optional<uint64_t> suggested_trials;  // for a study that gives no number
  bool exhaustive = false;                   // its distinct trials must all run
  bool single_fault = false;
  bool flips_bits = false;
  bool guards_bits = false;                   // it honours ECC, triple redundancy and shielded bits
  bool drifts = false;                        // uncompensated, unless a protection does it
  std::optional<std::vector<bool>> narrowed;  // by target: whether the kind's file names it
};

// One [[perturb]] table at one sweep point, as a kind reads it. Keys that no one reads are errors.
// A study is read twice: alone, when there are no targets and files read as empty, and then with
// its model.
class Fields {
 public:
  virtual ~Fields() = default;

  virtual bool has(const std::string& key) = 0;
  virtual bool sweeps(const std::string& key) = 0;
  virtual bool says(const std::string& key, const std::string& word) = 0;

  // These are required unless there is a fallback. The user may give a list, which is a sweep.
  virtual double number(const std::string& key, const Range& range,
                        std::optional<double> fallback) = 0;
  virtual std::string word(const std::string& key, const std::optional<std::string>& fallback) = 0;

  virtual std::vector<double> numbers(const std::string& key, const Range& range) = 0;
  virtual std::vector<std::vector<double>> matrix(const std::string& key, const Range& range) = 0;
  virtual std::vector<std::string> words(const std::string& key) = 0;  // numbers too; or none
  virtual std::optional<bool> flag(const std::string& key) = 0;

  // The position of the user's word among `options`. The first is the default; an empty one stands
  // for a key that is absent.
  virtual size_t choice(const std::string& key, const std::vector<std::string>& options) = 0;

  // The contents of the file that a key names.
  virtual const CsvTable& table_file(const std::string& key) = 0;
  virtual const std::map<std::string, HostTensor>& tensor_file(const std::string& key) = 0;
  // The arguments of an exported function, after the first. Each is a key of this table.
  virtual std::vector<std::string> function_file(const std::string& key) = 0;

  virtual std::span<const Target> targets() const = 0;
  virtual bool on_activations() const = 0;

  // Under each = "tensor", the one target that this point disturbs.
  virtual std::optional<uint32_t> scanned_target() const = 0;
  // Under each = "bit", the one of `bits` that this point disturbs.
  virtual std::optional<uint32_t> scanned_bit(const std::vector<uint32_t>& bits) = 0;

  virtual const Hardening& hardening() const = 0;
  virtual bool compares_drift_compensation() const = 0;

  virtual Arena& arena() = 0;
  virtual Claims& claims() = 0;

  // Throws an InputError that names the file and the key, followed by `problem`.
  [[noreturn]] virtual void reject(const std::string& key, const std::string& problem) = 0;

  void require_weights(const std::string& what) {
    if (on_activations()) reject("on", "cannot be used with " + what + ", which is for weights.");
  }

  // The target that a user's file calls `name`.
  uint32_t find_target(const std::string& key, const std::string& name);
};

inline constexpr std::nullopt_t kRequired = std::nullopt;

}  // namespace jostle
