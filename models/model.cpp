#include "models/model.h"

#include "kernels/backend.h"
#include "kernels/memory.h"
#include "models/inference_check.h"
#include "models/pt2_archive.h"
#include "models/pt2_graph.h"
#include "models/roles.h"
#include "models/size_arithmetic.h"
#include "support/errors.h"

namespace jostle {
namespace {

std::vector<int64_t> resident_strides(const ModelTensor& tensor) {
  if (tensor.sizes.size() == 4 && std::ranges::count(tensor.roles, Role::kConv) != 0) {
    return c10::get_channels_last_strides_2d(tensor.sizes);
  }
  if (tensor.sizes.size() == 2 && tensor.roles == std::vector{Role::kLinear} &&
      tensor.channel_axis == 1)
    return {1, tensor.sizes[0]};
  std::vector<int64_t> strides(tensor.sizes.size(), 1);
  for (size_t axis = strides.size(); axis-- > 1;) {
    strides[axis - 1] = strides[axis] * tensor.sizes[axis];
  }
  return strides;
}

void lay_out_pristine(Model& model, const std::vector<at::Tensor>& stored) {
  uint64_t bytes = 0;
  for (ModelTensor& tensor : model.tensors) {
    tensor.offset = bytes;
    tensor.strides = resident_strides(tensor);
    bytes += aligned(tensor.size() * c10::elementSize(tensor.dtype));
  }
  model.pristine = empty_bytes(bytes, at::kCPU);
  for (size_t i = 0; i < stored.size(); ++i) {
    const auto used = static_cast<int64_t>(stored[i].nbytes());
    const auto offset = static_cast<int64_t>(model.tensors[i].offset);
    model.pristine.slice(0, offset + used, offset + static_cast<int64_t>(aligned(used))).zero_();
    model.pristine_tensor(i).copy_(stored[i]);
  }
}

}  // namespace

Geometry ModelTensor::geometry() const {
  const auto elements = static_cast<uint32_t>(size());
  if (sizes.empty()) return {.size = elements, .partition = Divider(elements)};
  const auto axis = static_cast<uint32_t>(sizes[channel_axis]);
  const auto groups = static_cast<uint32_t>(transposed_groups);
  return {elements, axis * groups, Divider(static_cast<uint32_t>(strides[channel_axis])),
          Divider(axis), Divider(elements / groups)};
}

at::Tensor ModelTensor::view(const at::Tensor& bytes, uint64_t at_offset,
                             at::ScalarType as_dtype) const {
  return view_in(bytes, at_offset, as_dtype, sizes, strides);
}

at::ScalarType Model::native_dtype() const {
  std::map<at::ScalarType, int64_t> weights{{at::kFloat, 0}};
  for (const ModelTensor& tensor : tensors) {
    if (tensor.kind == ModelTensor::Kind::kParameter && has_storage(tensor.dtype)) {
      weights[tensor.dtype] += tensor.size();
    }
  }
  return std::ranges::max_element(weights, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

size_t Model::find_output(const std::optional<std::string>& choice,
                          const std::string& source) const {
  const auto named = std::ranges::find(output_names, choice.value_or("logits"));
  if (named != output_names.end()) return named - output_names.begin();
  for (size_t i = 0; i < output_names.size(); ++i) {
    if (!choice || *choice == std::to_string(i)) return i;
  }
  refuse(source, ": model.output is '", choice.value_or(""), "', but ", path.string(),
         " has no such output.", suggestion(choice.value_or(""), output_names));
}

std::string Model::describe(ValueId value) const {
  const auto& leading = graph.values[graph.inputs.front()].size_expressions;
  std::vector<std::string> sizes;
  for (const auto& expression : graph.values[value].size_expressions) {
    const int64_t size = evaluate_size(expression, {});
    const bool is_batch = !leading.empty() && expression == leading.front();
    sizes.push_back(size != kUnknownSize ? std::to_string(size) : is_batch ? "batch" : "dynamic");
  }
  return concat("[", join(sizes), "] ", dtype_name(graph.values[value].dtype));
}

Model load_model(const std::filesystem::path& path) {
  const std::string stamp = stamp_of(path);
  const MappedFile file(path);
  Pt2Archive archive(file);
  Model model{.path = path, .stamp = stamp, .hash = digest(file.bytes())};
  try {
    const std::vector<at::Tensor> stored = read_program(archive, model);
    require_inference_only(model.graph);
    assign_roles(model);
    lay_out_pristine(model, stored);
  } catch (const InputError& error) {
    if (std::string_view(error.what()).starts_with(path.string())) throw;
    refuse(path.string(), ": ", error.what());
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    refuse(path.string(), ": the archive is damaged (", first_line(error.what()),
           "). Export the model again.");
  }
  return model;
}

std::string dtype_name(at::ScalarType dtype) {
  return std::string(c10::getDtypeNames(dtype).first);
}

}  // namespace jostle
