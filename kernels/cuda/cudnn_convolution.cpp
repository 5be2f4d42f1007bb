// LibTorch's own fused convolutions plan once per thread and cannot write into part of a wider
// tensor. Here each shape is planned once, by cuDNN's heuristics and never by timing, so every
// stream of every run on this kind of device computes the same bits.
#include "kernels/cuda/cudnn_convolution.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <c10/cuda/CUDAStream.h>

#include <map>

#include "kernels/cuda/cudnn_descriptor.h"

namespace jostle::cuda {
namespace {

enum TensorId : int64_t { kInput = 1, kWeight, kBias, kResidual, kOutput, kFirstVirtual };

cudnnHandle_t handle_on_current_stream() {
  static std::map<c10::DeviceIndex, cudnnHandle_t> handles;
  const auto stream = c10::cuda::getCurrentCUDAStream();
  cudnnHandle_t& handle = handles[stream.device_index()];
  if (handle == nullptr) check(cudnnCreate(&handle), "start");
  check(cudnnSetStream(handle, stream), "select a stream");
  return handle;
}

constexpr int64_t kAlignment = 16;

// ATen leaves the strides of axes of length one arbitrary; cuDNN reads the layout from them.
std::vector<int64_t> channels_last_strides(at::IntArrayRef sizes, int64_t pixel_stride) {
  return {sizes[2] * sizes[3] * pixel_stride, 1, sizes[3] * pixel_stride, pixel_stride};
}

Descriptor describe(int64_t id, const at::Tensor& like) {
  const bool is_virtual = id >= kFirstVirtual;
  const auto sizes = id == kBias ? std::vector<int64_t>{1, like.size(0), 1, 1} : like.sizes().vec();
  constexpr std::array kTypes{CUDNN_DATA_FLOAT, CUDNN_DATA_HALF, CUDNN_DATA_BFLOAT16};
  const auto type = kTypes[is_virtual ? 0 : static_cast<size_t>(storage_of(like.scalar_type()))];
  const int64_t pixel_stride =
      is_virtual || id == kBias ? sizes[1] : pixel_stride_of(like).value_or(sizes[1]);
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes)
      .set(CUDNN_ATTR_TENSOR_STRIDES, channels_last_strides(sizes, pixel_stride))
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {kAlignment})
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, static_cast<uint8_t>(is_virtual))
      .finalize();
}

Descriptor convolution_step(const Convolution& problem, const Descriptor& output) {
  const auto pair = [](Extent extent) { return std::vector<int64_t>{extent.height, extent.width}; };
  const Descriptor settings =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
               CUDNN_CROSS_CORRELATION)
          .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
          .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, pair(problem.window.padding))
          .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, pair(problem.window.padding))
          .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, pair(problem.window.dilation))
          .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, pair(problem.window.stride))
          .finalize();
  return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
      .refer(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, {describe(kInput, problem.input)})
      .refer(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, {describe(kWeight, problem.weight)})
      .refer(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, {output})
      .refer(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, {settings})
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F);
}

// Adds `addend`, or without one takes the ReLU.
Descriptor pointwise_step(const Descriptor& input, const std::optional<Descriptor>& addend,
                          const Descriptor& output) {
  Descriptor settings(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  settings
      .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE,
           addend ? CUDNN_POINTWISE_ADD : CUDNN_POINTWISE_RELU_FWD)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
  if (!addend) {
    settings.set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION,
                 CUDNN_PROPAGATE_NAN);
  }
  Descriptor step(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  step.refer(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {settings.finalize()})
      .refer(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {input})
      .refer(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {output});
  if (addend) step.refer(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {*addend});
  return step;
}

// In the order that cuDNN's precompiled fused engines expect.
std::vector<Descriptor> steps_of(const Convolution& problem) {
  std::vector<std::optional<Descriptor>> addends;
  if (problem.residual.defined()) addends.emplace_back(describe(kResidual, problem.residual));
  if (problem.bias.defined()) addends.emplace_back(describe(kBias, problem.bias));
  if (problem.activation == Activation::kRelu) addends.emplace_back();
  const auto result_of = [&](size_t step) {
    return describe(step == addends.size() ? kOutput : kFirstVirtual + static_cast<int64_t>(step),
                    problem.output);
  };
  Descriptor latest = result_of(0);
  std::vector<Descriptor> steps{convolution_step(problem, latest)};
  for (const auto& addend : addends) {
    const Descriptor next = result_of(steps.size());
    steps.push_back(pointwise_step(latest, addend, next));
    latest = next;
  }
  return steps;
}

bool is_fit(const Descriptor& configuration, bool tensor_cores_allowed) {
  const Descriptor engine = configuration.read_descriptors(CUDNN_ATTR_ENGINECFG_ENGINE,
                                                           CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)[0];
  for (const auto note : engine.read<cudnnBackendNumericalNote_t>(
           CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
           CUDNN_NUMERICAL_NOTE_TYPE_COUNT)) {
    // All other notes mean less precision, a varying order, or transforms that smear an Inf.
    if (note != CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP &&
        !(note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && tensor_cores_allowed)) {
      return false;
    }
  }
  // Compiling at run time takes about a second for each layer.
  const auto behaviour = engine.read<cudnnBackendBehaviorNote_t>(
      CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  return std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
}

void execute(const Descriptor& plan, const Convolution& problem) {
  const int64_t workspace_bytes =
      plan.read<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1)[0];
  const at::Tensor workspace =
      at::empty({workspace_bytes}, problem.input.options().dtype(at::kByte));
  std::vector<int64_t> ids;
  std::vector<void*> pointers;
  int64_t id = kInput;
  for (const auto& tensor :
       {problem.input, problem.weight, problem.bias, problem.residual, problem.output}) {
    if (tensor.defined()) {
      ids.push_back(id);
      pointers.push_back(tensor.data_ptr());
    }
    ++id;
  }
  Descriptor operands(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  operands.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace.data_ptr())
      .finalize();
  check(cudnnBackendExecute(handle_on_current_stream(), plan.get(), operands.get()), "convolve");
}

// cuDNN does not promise that a fused ReLU passes NaN and Inf on, so each engine is tried.
bool keeps_nonfinite(const Descriptor& plan, Convolution probe) {
  if (probe.activation == Activation::kNone) return true;
  at::Tensor& addend = probe.bias.defined() ? probe.bias : probe.weight;
  addend = at::empty_strided(addend.sizes(), addend.strides(), addend.options()).fill_(NAN);
  const auto first_output = [&] {
    execute(plan, probe);
    const at::Tensor first = probe.output.as_strided({1}, {1}).to(at::kFloat);
    float value = 0;
    const cudaStream_t stream = c10::cuda::getCurrentCUDAStream();
    C10_CUDA_CHECK(cudaMemcpyAsync(&value, first.data_ptr(), 4, cudaMemcpyDeviceToHost, stream));
    C10_CUDA_CHECK(cudaStreamSynchronize(stream));
    return value;
  };
  if (!std::isnan(first_output())) return false;
  if (!probe.bias.defined()) return true;
  addend.fill_(INFINITY);
  return !std::isfinite(first_output());
}

std::optional<Descriptor> make_plan(const Convolution& problem, bool tensor_cores_allowed) {
  const auto steps = steps_of(problem);
  if (!std::ranges::all_of(steps, &Descriptor::try_finalize)) return std::nullopt;
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle_on_current_stream())
      .refer(CUDNN_ATTR_OPERATIONGRAPH_OPS, steps);
  if (!graph.try_finalize()) return std::nullopt;
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.refer(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_A);
  if (!heuristics.try_finalize()) return std::nullopt;

  constexpr int64_t kMostCandidates = 32;
  for (const Descriptor& configuration : heuristics.read_descriptors(
           CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostCandidates)) {
    if (!is_fit(configuration, tensor_cores_allowed)) continue;
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_on_current_stream())
        .refer(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configuration});
    if (plan.try_finalize() && keeps_nonfinite(plan, problem)) return plan;
  }
  return std::nullopt;
}

std::string key_of(const Convolution& problem, bool tensor_cores_allowed) {
  std::string key = concat(problem.input.device(), problem.input.scalar_type(),
                           static_cast<int>(problem.activation), tensor_cores_allowed);
  for (const Extent extent :
       {problem.window.stride, problem.window.padding, problem.window.dilation}) {
    key += concat(" ", extent.height, " ", extent.width);
  }
  for (const auto& tensor :
       {problem.input, problem.weight, problem.bias, problem.residual, problem.output}) {
    key += tensor.defined() ? concat(tensor.sizes(), tensor.strides()) : "-";
  }
  return key;
}

}  // namespace

bool convolve_with_cudnn(const Convolution& convolution) {
  // Never destroyed: cuDNN may be gone by the time that static objects are.
  static auto& plans = *new std::map<std::string, std::optional<Descriptor>>;
  if (!has_storage(convolution.input.scalar_type()) || !convolution.weight.defined() ||
      convolution.is_linear || convolution.trials() != 0 || convolution.norm.defined() ||
      convolution.prepares() || convolution.activation > Activation::kRelu || convolution.pooling)
    return false;
  // Some engines accept a lesser alignment when they are planned, and then refuse to run.
  for (const auto& tensor : {convolution.input, convolution.weight, convolution.bias,
                             convolution.residual, convolution.output}) {
    if (tensor.defined() && reinterpret_cast<uintptr_t>(tensor.data_ptr()) % kAlignment != 0)
      return false;
  }
  const bool tensor_cores_allowed = convolution.input.scalar_type() != at::kFloat ||
                                    at::globalContext().allowTF32CuDNN(at::Float32Op::CONV);
  const auto [entry, is_new] = plans.try_emplace(key_of(convolution, tensor_cores_allowed));
  if (is_new) entry->second = make_plan(convolution, tensor_cores_allowed);
  if (entry->second) execute(*entry->second, convolution);
  return entry->second.has_value();
}

}  // namespace jostle::cuda
