// What the actors of one process send each other. Messages carry handles, never weights.
#pragma once

#include <atomic>
#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/atom.hpp>
#include <caf/typed_actor.hpp>
#include <memory>

#include "engine/evaluation.h"

namespace jostle {

using ModelHandle = std::shared_ptr<const Model>;
using ExperimentHandle = std::shared_ptr<const Experiment>;
using LeaseHandle = std::shared_ptr<const Lease>;
using StopFlag = std::shared_ptr<std::atomic<bool>>;
using Rows = std::vector<TrialRow>;

// Thrown by work that a StopFlag cut short.
struct Stopped : std::runtime_error {
  Stopped() : std::runtime_error("stopped before the first trial; nothing was written") {}
};

}  // namespace jostle

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::ModelHandle)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::LeaseHandle)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::Rows)
