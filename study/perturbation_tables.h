#pragma once

#include "study/section.h"
#include "study/study.h"

namespace jostle {

// Reads the [sweep], [[protect]] and [[perturb]] tables into the study's sweep, points and stages.
// Returns their part of its identity.
Json read_perturbation_tables(Section& top, Study& study, Resources* resources);

}  // namespace jostle
