#pragma once

#include "perturbations/fields.h"
#include "study/section.h"
#include "study/sweep.h"

namespace jostle {

// Gives a kind the values of one sweep point. Reading point 0 discovers the sweep's axes.
class PointFields final : public Fields {
 public:
  // `meaning` receives each value that is read, in one spelling and with defaults left out.
  PointFields(Section& section, Sweep& sweep, uint64_t point, Arena& arena, Json& meaning)
      : section_(section), sweep_(sweep), point_(point), arena_(arena), meaning_(meaning) {}

  bool has(const std::string& key) override { return section_.find(key) != nullptr; }
  double number(const std::string& key, const Range& range,
                std::optional<double> fallback) override;
  std::vector<double> numbers(const std::string& key, const Range& range) override;
  size_t choice(const std::string& key, const std::vector<std::string>& options) override;
  Arena& arena() override { return arena_; }
  [[noreturn]] void reject(const std::string& key, const std::string& problem) override {
    section_.reject(key, problem);
  }

 private:
  Section& section_;
  Sweep& sweep_;
  uint64_t point_;
  Arena& arena_;
  Json& meaning_;
};

}  // namespace jostle
