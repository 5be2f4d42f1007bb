// The answers that take reading files or running a model. Each blocks, and touches no shared state.
#pragma once

#include "actors/keeper.h"
#include "actors/output_queue.h"
#include "service/journal.h"
#include "service/settings.h"

namespace jostle {

// As the service runs it: with paths held under its root, and on its devices unless it names
// others.
Study service_study(const Json& document, const ServiceSettings& settings);

// Adds the rows past the update's cursor, or as many as one message should carry.
api::Update with_scores(api::Update update, const std::filesystem::path& folder);

api::FilePart fetch_result(const api::Fetch& request, const std::filesystem::path& folder);

api::Outputs take_outputs(OutputQueue& queue, uint64_t cursor);

// `study` is the text of the request's job, if it names one.
api::Tensor evaluate(const api::Evaluate& request, const std::optional<std::string>& study,
                     const Keeper& keeper, const ServiceSettings& settings);

std::vector<api::Tensor> tensors_from_safetensors(const std::string& bytes);
// They make a file when joined. Joining them would cost more than sending them.
std::vector<std::string> safetensors_pieces(std::vector<api::Tensor> tensors);

}  // namespace jostle
