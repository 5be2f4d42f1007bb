#pragma once

#include "results/record.h"
#include "study/schedule.h"

namespace jostle {

// The study's goals with every metric named. Refuses those that its metrics cannot serve.
Goals goals_of(const RunRecord& record, const std::string& source);

Agenda agenda_of(const RunRecord& record, const Scores& clean, const Shard& shard = {});

}  // namespace jostle
