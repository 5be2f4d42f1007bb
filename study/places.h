#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

namespace jostle {

// Where a study's paths lead.
struct Places {
  std::filesystem::path folder;               // where relative ones start
  std::optional<std::filesystem::path> root;  // if given, none may lead out of it
  std::map<std::string, std::filesystem::path>
      named;  // those read so far, by how they were written
};

}  // namespace jostle
