#pragma once

#include <set>

#include "study/section.h"
#include "study/study.h"

namespace jostle {

// What the readings of all tables at all points share.
struct Reading {
  Study& study;
  Resources* resources;  // null until the model is known
  std::set<std::string> used_variables;
  std::map<std::string, std::vector<std::string>> presumed_arguments;  // of unread functions
  std::map<std::filesystem::path, std::string> digests;
  std::map<std::filesystem::path, CsvTable> tables;
  std::map<std::filesystem::path, std::map<std::string, HostTensor>> tensors;
};

// Gives a kind the values of one sweep point. Reading point 0 discovers the sweep's axes.
class PointFields final : public Fields {
 public:
  PointFields(Reading& reading, Section& section, Perturbation& perturbation, uint32_t point,
              const Hardening& hardening);

  // Each value that has been read, in one spelling and with defaults left out.
  const Json& meaning() const { return meaning_; }

  bool has(const std::string& key) override { return section_.find(key) != nullptr; }
  bool sweeps(const std::string& key) override;
  bool says(const std::string& key, const std::string& word) override {
    return has(key) && section_.require(key) == word;
  }
  double number(const std::string& key, const Range& range,
                std::optional<double> fallback) override;
  std::string word(const std::string& key, const std::optional<std::string>& fallback) override;
  std::vector<double> numbers(const std::string& key, const Range& range) override {
    return numbers_in(section_.require(key), key, range, meaning_[key]);
  }
  std::vector<std::vector<double>> matrix(const std::string& key, const Range& range) override;
  std::vector<std::string> words(const std::string& key) override;
  std::optional<bool> flag(const std::string& key) override;
  size_t choice(const std::string& key, const std::vector<std::string>& options) override;

  const CsvTable& table_file(const std::string& key) override;
  const std::map<std::string, HostTensor>& tensor_file(const std::string& key) override;
  std::vector<std::string> function_file(const std::string& key) override;

  std::span<const Target> targets() const override { return perturbation_.targets; }
  bool on_activations() const override { return perturbation_.subject != Subject::kWeights; }
  std::optional<uint32_t> scanned_target() const override { return scanned_target_; }
  std::optional<uint32_t> scanned_bit(const std::vector<uint32_t>& bits) override;
  const Hardening& hardening() const override { return hardening_; }
  bool compares_drift_compensation() const override;
  Arena& arena() override { return reading_.study.arena; }
  Claims& claims() override { return claims_; }

  [[noreturn]] void reject(const std::string& key, const std::string& problem) override {
    section_.reject(key, problem);
  }

 private:
  // This point's step along the key's axis, which `values` makes if it is new.
  size_t step_along(const std::string& key, const std::function<std::vector<SweptValue>()>& values);
  const SweptValue& swept(const std::string& key,
                          const std::function<std::vector<SweptValue>()>& values);
  double evaluate(const Json& given, const std::string& key, const Range& range, Json& meant);
  std::vector<double> numbers_in(const Json& list, const std::string& key, const Range& range,
                                 Json& meant);
  std::filesystem::path file_at(const std::string& key);

  Reading& reading_;
  Section& section_;
  Perturbation& perturbation_;
  uint32_t point_;
  const Hardening& hardening_;
  std::optional<uint32_t> scanned_target_;
  Claims claims_;
  Json meaning_ = Json::object();
};

}  // namespace jostle
