#include "perturbations/fields.h"

#include <algorithm>

#include "support/text.h"

namespace jostle {

uint32_t Fields::find_target(const std::string& key, const std::string& name) {
  const auto all = targets();
  const auto found = std::ranges::find_if(
      all, [&](const Target& target) { return std::ranges::count(target.names, name) != 0; });
  if (found == all.end()) {
    std::vector<std::string> names;
    for (const Target& target : all) names.push_back(target.name());
    const auto close = nearest(name, names);
    reject(key, concat("has the tensor '", name, "', which is not among the targets.",
                       close ? concat(" Did you mean '", *close, "'?") : "",
                       " 'jostle inspect' lists the parameters."));
  }
  const auto position = static_cast<uint32_t>(found - all.begin());
  if (!claims().narrowed) claims().narrowed.emplace(all.size());
  (*claims().narrowed)[position] = true;
  return position;
}

}  // namespace jostle
