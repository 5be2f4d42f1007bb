// Every kind of perturbation. A new one is a header and a line in this list.
#pragma once

#include "perturbations/gaussian.h"
#include "perturbations/scale.h"
#include "perturbations/table.h"
#include "perturbations/uniform.h"

namespace jostle {

template <class... Kinds>
struct KindList {};

using AllKinds = KindList<  //
    Table,                  //
    Scale,                  //
    Gaussian,               //
    Uniform>;

}  // namespace jostle
