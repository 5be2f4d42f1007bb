#pragma once

#include <filesystem>
#include <vector>

namespace jostle {

// Joins all shards of one study into a new folder. If it refuses them, it writes nothing.
void merge_shards(const std::vector<std::filesystem::path>& shards,
                  const std::filesystem::path& out);

}  // namespace jostle
