#pragma once

#include <filesystem>

#include "study/json.h"

namespace jostle {

// One page that needs no other file. `runs` maps a name to each summary that it shows.
void write_report(const Json& runs, const std::filesystem::path& path);

}  // namespace jostle
