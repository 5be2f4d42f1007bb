// Every kind of perturbation. A new one is a header and a line in this list.
#pragma once

#include "perturbations/bit_fault.h"
#include "perturbations/cells.h"
#include "perturbations/gaussian.h"
#include "perturbations/lognormal.h"
#include "perturbations/mask.h"
#include "perturbations/pcm.h"
#include "perturbations/prune.h"
#include "perturbations/quantize.h"
#include "perturbations/reram.h"
#include "perturbations/scale.h"
#include "perturbations/table.h"
#include "perturbations/uniform.h"
#include "perturbations/user_function.h"

namespace jostle {

template <class... Kinds>
struct KindList {};

using AllKinds = KindList<  //
    RareTable,              //
    ShortTable,             //
    Table,                  //
    Scale,                  //
    Gaussian,               //
    Uniform,                //
    Lognormal,              //
    BitFlip,                //
    StuckAt,                //
    Cells,                  //
    Quantize,               //
    Prune,                  //
    Pcm,                    //
    Reram,                  //
    Mask,                   //
    UserFunction>;

}  // namespace jostle
