#pragma once

#include "results/store.h"

namespace jostle {

// The run's record, its clean scores, and each point's statistics: what summary.json holds.
Json summarise(const StoreReader& store);

// Writes summary.json in the store's folder.
void write_summary(const Json& summary, const std::filesystem::path& folder);

// The clean score, then mean, interval and worst trial for each point.
std::string summary_table(const Json& summary);

}  // namespace jostle
