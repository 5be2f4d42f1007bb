#include "study/point_fields.h"

#include <numeric>

#include "study/axes.h"
#include "support/files.h"
#include "support/text.h"

namespace jostle {

PointFields::PointFields(Reading& reading, Section& section, Perturbation& perturbation,
                         uint32_t point, const Hardening& hardening)
    : reading_(reading),
      section_(section),
      perturbation_(perturbation),
      point_(point),
      hardening_(hardening) {
  if (!perturbation.scans_tensors || perturbation.targets.empty()) return;
  scanned_target_ = step_along("tensor", [&] {
    std::vector<SweptValue> names;
    for (const Target& target : targets()) names.emplace_back(target.name());
    return names;
  });
}

size_t PointFields::step_along(const std::string& key,
                               const std::function<std::vector<SweptValue>()>& values) {
  Sweep& sweep = reading_.study.sweep;
  const size_t axis = sweep.find(section_.name(), key);
  if (axis == sweep.axes().size()) {
    add_axis(sweep, section_, key, values());
    for (const SweptValue& value : sweep.axes()[axis].values)
      meaning_[key].push_back(to_json(value));
  }
  return sweep.step_at(point_, axis);
}

const SweptValue& PointFields::swept(const std::string& key,
                                     const std::function<std::vector<SweptValue>()>& values) {
  const size_t step = step_along(key, values);
  const Sweep& sweep = reading_.study.sweep;
  return sweep.axes()[sweep.find(section_.name(), key)].values[step];
}

bool PointFields::sweeps(const std::string& key) {
  if (!has(key)) return false;
  const Json& given = section_.require(key);
  return given.is_structured() ||
         VariableUse::in(given).value_or(VariableUse{}).is_in(reading_.study.sweep);
}

double PointFields::evaluate(const Json& given, const std::string& key, const Range& range,
                             Json& meant) {
  const Sweep& sweep = reading_.study.sweep;
  const auto use = VariableUse::in(given);
  if (!use || !use->is_in(sweep)) {
    const double value = section_.to_number(key, given, range);
    meant = json_number(value);
    return value;
  }
  reading_.used_variables.insert(use->name);
  meant = {use->name, use->multiplier / use->divisor};
  const double variable =
      std::get<double>(sweep.value_at(point_, sweep.find(kVariablesTable, use->name)));
  return section_.to_number(key, json_number(variable * use->multiplier / use->divisor), range);
}

double PointFields::number(const std::string& key, const Range& range,
                           std::optional<double> fallback) {
  if (fallback && !has(key)) return *fallback;
  const Json& given = section_.require(key);
  if (given.is_structured()) {
    return std::get<double>(swept(key, [&] { return swept_numbers(section_, key, range); }));
  }
  Json meant;
  const double value = evaluate(given, key, range, meant);
  if (!fallback || meant != *fallback) meaning_[key] = meant;
  return value;
}

std::string PointFields::word(const std::string& key, const std::optional<std::string>& fallback) {
  if (fallback && !has(key)) return *fallback;
  if (!section_.require(key).is_array()) {
    const std::string given = section_.text(key);
    if (given != fallback) meaning_[key] = given;
    return given;
  }
  return std::get<std::string>(swept(key, [&] {
    const auto given = section_.words(key);
    return std::vector<SweptValue>(given.begin(), given.end());
  }));
}

std::vector<double> PointFields::numbers_in(const Json& list, const std::string& key,
                                            const Range& range, Json& meant) {
  if (!list.is_array() || list.empty()) section_.expected(key, "a list of numbers", list);
  meant = list;
  std::vector<double> values(list.size());
  // One probability may be what the others leave.
  const bool are_shares = range.low == 0 && range.high == 1;
  const size_t rest =
      are_shares ? std::find(list.begin(), list.end(), "rest") - list.begin() : list.size();
  for (size_t i = 0; i < list.size(); ++i) {
    if (i != rest) values[i] = evaluate(list[i], key, range, meant[i]);
  }
  if (rest < list.size())
    values[rest] = std::max(1 - std::accumulate(values.begin(), values.end(), 0.0), 0.0);
  return values;
}

std::vector<std::vector<double>> PointFields::matrix(const std::string& key, const Range& range) {
  const Json& rows = section_.require(key);
  if (!rows.is_array()) section_.expected(key, "a list of rows", rows);
  std::vector<std::vector<double>> values;
  for (const Json& row : rows)
    values.push_back(numbers_in(row, key, range, meaning_[key][values.size()]));
  return values;
}

std::vector<std::string> PointFields::words(const std::string& key) {
  auto given = section_.words(key);
  std::ranges::sort(given);
  if (!given.empty()) meaning_[key] = given;
  return given;
}

std::optional<bool> PointFields::flag(const std::string& key) {
  if (!has(key)) return std::nullopt;
  return (meaning_[key] = section_.flag(key, false)).get<bool>();
}

size_t PointFields::choice(const std::string& key, const std::vector<std::string>& options) {
  const size_t chosen = section_.choice(key, options);
  if (chosen != 0) meaning_[key] = options[chosen];
  return chosen;
}

// A file's contents, not its name, are part of what a study means.
std::filesystem::path PointFields::file_at(const std::string& key) {
  auto path = section_.path(key, reading_.study.places);
  if (perturbation_.scans_tensors && perturbation_.named_by_file) {
    reject("each", "cannot be used with a file that names the tensors. Give targets too.");
  }
  perturbation_.file = path;
  if (reading_.resources == nullptr) return path;
  if (!reading_.digests.contains(path)) reading_.digests[path] = digest(MappedFile(path).bytes());
  meaning_[key] = reading_.digests[path];
  return path;
}

const CsvTable& PointFields::table_file(const std::string& key) {
  const auto [entry, is_new] = reading_.tables.try_emplace(file_at(key));
  if (is_new && reading_.resources != nullptr) entry->second = CsvTable::read(entry->first);
  return entry->second;
}

const std::map<std::string, HostTensor>& PointFields::tensor_file(const std::string& key) {
  const auto [entry, is_new] = reading_.tensors.try_emplace(file_at(key));
  if (is_new && reading_.resources != nullptr) {
    entry->second = reading_.resources->read_tensors(entry->first);
    if (entry->second.empty()) reject(key, "holds no tensor, so nothing would be disturbed.");
  }
  return entry->second;
}

std::vector<std::string> PointFields::function_file(const std::string& key) {
  const auto path = file_at(key);
  if (reading_.resources != nullptr) return reading_.resources->function_arguments(path);
  if (point_ == 0) reading_.presumed_arguments[section_.name()] = section_.unread_keys();
  return reading_.presumed_arguments[section_.name()];
}

std::optional<uint32_t> PointFields::scanned_bit(const std::vector<uint32_t>& bits) {
  if (!perturbation_.scans_bits) return std::nullopt;
  if (sweeps("format")) reject("each", "cannot scan bits while format is swept. Give one format.");
  if (bits.empty()) reject("each", "finds no bit that all the targets' formats have.");
  return bits[step_along("bit", [&] {
    std::vector<SweptValue> numbers;
    numbers.reserve(bits.size());
    for (const uint32_t bit : bits) numbers.emplace_back(static_cast<double>(bit));
    return numbers;
  })];
}

bool PointFields::compares_drift_compensation() const {
  return std::ranges::any_of(reading_.study.protections, [](const Protection& protection) {
    return protection.hardening.drift_compensation;
  });
}

}  // namespace jostle
