#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "perturbations/protection.h"
#include "study/places.h"

namespace jostle {

class Section;

// One [[protect]] table. Each is compared with no protection, on the same faults.
struct Protection {
  static constexpr size_t kMost = 31;

  std::string table;  // such as "protect[0]"
  std::string name = "none";
  Hardening hardening;
  bool clips_weights = false;
  bool limits_activations = false;
  std::vector<std::string>
      modules;          // whose outputs are limited; empty for all activation functions
  bool zeroes = false;  // what is out of range, rather than clamping it
  std::optional<std::filesystem::path> calibration;  // for batch norms

  static Protection parse(Section& section, Places& places);
  nlohmann::ordered_json meaning() const;
};

}  // namespace jostle
