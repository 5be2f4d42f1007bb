#include "service/answers.h"

#include "actors/inference.h"
#include "actors/requests.h"
#include "data/safetensors.h"
#include "results/csv_export.h"
#include "results/report.h"
#include "results/summary.h"
#include "support/errors.h"

namespace jostle {

namespace {

api::Tensor tensor_message(std::string name, const Array& array) {
  return {std::move(name), safetensors_name(array.dtype), array.sizes,
          std::string(as_text(array.bytes))};
}

// It borrows the message's bytes.
Array array_of(const api::Tensor& tensor) {
  const std::string origin = concat("'", tensor.name, "' in the request");
  Array array{origin, safetensors_dtype(tensor.dtype, origin), tensor.shape,
              std::as_bytes(std::span(tensor.bytes))};
  array.require_whole();
  return array;
}

}  // namespace

Study service_study(const Json& document, const ServiceSettings& settings) {
  Study study = parse_study(document, {settings.root, settings.root}, "the study");
  if (study.run.devices.empty()) study.run.devices = settings.devices;
  if (settings.memory)
    study.run.memory = std::min(*settings.memory, study.run.memory.value_or(UINT64_MAX));
  return study;
}

api::Update with_scores(api::Update update, const std::filesystem::path& folder) {
  constexpr uint64_t kEnoughRows = 4096;
  if (!StoreReader::exists_in(folder)) return update;
  const StoreReader store(folder);
  const auto& metrics = store.record().metrics;
  for (const Metric metric : metrics) update.metrics.emplace_back(kMetrics[metric].name);
  for (const StoredSpan& stored : store.spans_after(update.cursor, kEnoughRows)) {
    store.for_each_row(
        [&](const TrialRow& row, size_t /*device*/) {
          auto& bits = update.rows.emplace_back(api::TrialScores{row.point, row.trial}).bits;
          for (const Metric metric : metrics)
            bits.push_back(std::bit_cast<uint64_t>(row.scores[metric]));
        },
        stored.span);
    update.cursor = stored.number;
  }
  update.last = update.last && update.cursor >= store.span_count();
  return update;
}

api::FilePart fetch_result(const api::Fetch& request, const std::filesystem::path& folder) {
  const std::vector<std::string> names{"summary.json", "results.csv", "report.html",
                                       "results.sqlite"};
  if (std::ranges::count(names, request.name) == 0)
    refuse_as(Refusal::kNotFound, "a job's results are ", join(names), ".");
  if (!StoreReader::exists_in(folder))
    refuse_as(Refusal::kNotFound, "job ", request.job,
              " ended before its first trial, so it has no results.");
  const std::filesystem::path path = folder / request.name;
  if (!std::filesystem::exists(path)) {
    const StoreReader store(folder);
    if (request.name == "results.csv")
      write_atomically(path, [&](std::ostream& out) { export_trials(store, out); });
    if (request.name == "report.html") write_report({{folder.string(), summarise(store)}}, path);
    if (request.name == "summary.json") write_summary(summarise(store), folder);
  }
  const MappedFile file(path);
  return {std::string(part_of(file, request.offset)), file.bytes().size()};
}

api::Outputs take_outputs(OutputQueue& queue, uint64_t cursor) {
  const auto taken = queue.take(cursor);
  api::Outputs outputs{{}, taken.cursor, taken.last};
  for (const auto& [name, tensor] : taken.outputs)
    outputs.tensors.push_back(tensor_message(name, Array::of(tensor, name)));
  return outputs;
}

api::Tensor evaluate(const api::Evaluate& request, const std::optional<std::string>& study_text,
                     const Keeper& keeper, const ServiceSettings& settings) {
  constexpr std::string_view kMask = "mask.";
  ArrayFile inputs;
  std::map<std::string, at::Tensor> masks;
  for (const api::Tensor& tensor : request.tensors) {
    if (tensor.name.starts_with(kMask)) {
      masks[tensor.name.substr(kMask.size())] = array_of(tensor).read();
    } else {
      inputs.arrays[tensor.name] = array_of(tensor);
    }
  }
  Json document =
      study_text ? parse_document(*study_text, "the study")
                 : Json{{"model", {{"path", request.model}}}, {"data", {{"path", request.model}}}};
  Study study = service_study(document, settings);
  std::optional<ScratchFile> mask_file;
  if (!masks.empty()) {
    // The client's own paths have passed the check above, and this one is the service's.
    mask_file.emplace([&](std::ostream& out) { write_safetensors(masks, out); });
    document["perturb"].push_back({{"kind", "mask"}, {"path", mask_file->path()}});
    study.document = json_text(document);
    study.places.root.reset();
  }
  const auto model = ask<ModelHandle>(keeper, LoadModel{study.model});
  const Samples samples = fit_samples(std::move(inputs), "the request", *model, study.task());
  return tensor_message(
      "outputs", Array::of(infer(keeper, study, model, samples, request.point, request.trial), ""));
}

std::vector<api::Tensor> tensors_from_safetensors(const std::string& bytes) {
  std::vector<api::Tensor> tensors;
  for (const auto& [name, array] :
       read_safetensors(std::as_bytes(std::span(bytes)), "the request", nullptr))
    tensors.push_back(tensor_message(name, array));
  return tensors;
}

std::vector<std::string> safetensors_pieces(std::vector<api::Tensor> tensors) {
  std::vector<TensorHeading> headings;
  std::vector<std::string> pieces(1);
  for (api::Tensor& tensor : tensors) {
    headings.push_back({tensor.name, tensor.dtype, tensor.shape, tensor.bytes.size()});
    pieces.push_back(std::move(tensor.bytes));
  }
  pieces[0] = safetensors_header(headings);
  return pieces;
}

}  // namespace jostle
