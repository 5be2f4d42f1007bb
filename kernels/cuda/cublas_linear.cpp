// ATen gives cuBLASLt a bias or a residual but not both, and no stack of biases. The kernel is
// chosen by cuBLASLt's heuristics and never by timing, so that every run computes the same bits.
#include "kernels/cuda/cublas_linear.h"

#include <ATen/Context.h>
#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/Exceptions.h>
#include <c10/cuda/CUDAStream.h>

#include "kernels/backend.h"
#include "kernels/cuda/stacked_tensors.h"
#include "kernels/memory.h"

namespace jostle::cuda {

namespace {

// Elements from one trial's tensor to the next.
int64_t trial_stride(const at::Tensor& tensor, int rank) {
  return static_cast<int64_t>(stacked(tensor, rank).stride) / tensor.element_size();
}

// To cuBLAS, whose matrices are column-major, a [rows, width] tensor is its transpose.
cublasLtMatrixLayoutOpaque_t layout_of(const at::Tensor& matrix, int32_t trials) {
  constexpr std::array kTypes{CUDA_R_32F, CUDA_R_16F, CUDA_R_16BF};
  const int64_t stride = trial_stride(matrix, 4);
  cublasLtMatrixLayoutOpaque_t layout;
  TORCH_CUDABLAS_CHECK(cublasLtMatrixLayoutInit(
      &layout, kTypes[static_cast<size_t>(storage_of(matrix.scalar_type()))], matrix.size(-3),
      matrix.size(-4), matrix.size(-3)));
  TORCH_CUDABLAS_CHECK(cublasLtMatrixLayoutSetAttribute(&layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                                                        &trials, sizeof(trials)));
  TORCH_CUDABLAS_CHECK(cublasLtMatrixLayoutSetAttribute(
      &layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, sizeof(stride)));
  return layout;
}

bool suits_cublas(const Convolution& layer) {
  const at::ScalarType dtype = layer.input.scalar_type();
  // Smaller products are bound by memory, and fp32 is faster in pieces on the tensor cores.
  constexpr int64_t kLeast = 512;
  // cuBLASLt's GELU is the tanh form.
  const bool has_epilogue = layer.activation == Activation::kNone ||
                            (layer.activation == Activation::kGeluTanh && layer.bias.defined());
  bool suits = layer.is_linear && has_epilogue && !layer.norm.defined() && has_storage(dtype) &&
               (dtype != at::kFloat || at::globalContext().allowTF32CuDNN(at::Float32Op::CONV)) &&
               std::min(layer.input.size(-4), layer.input.size(-3)) >= kLeast;
  Convolution::for_each_tensor(layer, [&](const at::Tensor& tensor, int rank) {
    suits = suits && holds_vectors_of(dtype, tensor, rank);
  });
  return suits;
}

}  // namespace

bool multiply_with_cublas(const Convolution& layer) {
  if (!suits_cublas(layer)) return false;
  cublasLtMatmulDescOpaque_t product;
  TORCH_CUDABLAS_CHECK(cublasLtMatmulDescInit(
      &product,
      layer.input.scalar_type() == at::kFloat ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
      CUDA_R_32F));
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    TORCH_CUDABLAS_CHECK(cublasLtMatmulDescSetAttribute(
        &product, attribute, static_cast<const void*>(&value), sizeof(value)));
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  if (layer.bias.defined()) {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, layer.activation == Activation::kNone
                                           ? CUBLASLT_EPILOGUE_BIAS
                                           : CUBLASLT_EPILOGUE_GELU_BIAS);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, layer.bias.data_ptr());
    set(CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, trial_stride(layer.bias, 1));
  }
  const at::Tensor& added = layer.residual.defined() ? layer.residual : layer.output;
  const auto trials = static_cast<int32_t>(std::max<int64_t>(layer.trials(), 1));
  auto weight = layout_of(layer.weight, trials);
  auto input = layout_of(layer.input, trials);
  auto addend = layout_of(added, trials);
  auto output = layout_of(layer.output, trials);

  cublasLtMatmulPreferenceOpaque_t preference;
  TORCH_CUDABLAS_CHECK(cublasLtMatmulPreferenceInit(&preference));
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    TORCH_CUDABLAS_CHECK(
        cublasLtMatmulPreferenceSetAttribute(&preference, attribute, &value, sizeof(value)));
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{1} << 20);
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_NONE});
  for (const auto alignment :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES})
    prefer(alignment, uint32_t{16});
  cublasLtHandle_t handle = at::cuda::getCurrentCUDABlasLtHandle();
  cublasLtMatmulHeuristicResult_t choice{};
  int found = 0;
  cublasLtMatmulAlgoGetHeuristic(handle, &product, &weight, &input, &addend, &output, &preference,
                                 1, &choice, &found);
  if (found == 0) return false;

  const at::Tensor workspace = empty_bytes(choice.workspaceSize, layer.input.device());
  const float one = 1;
  const float beta = layer.residual.defined() ? 1 : 0;
  TORCH_CUDABLAS_CHECK(cublasLtMatmul(
      handle, &product, &one, layer.weight.data_ptr(), &weight, layer.input.data_ptr(), &input,
      &beta, added.data_ptr(), &addend, layer.output.data_ptr(), &output, &choice.algo,
      workspace.data_ptr(), choice.workspaceSize, c10::cuda::getCurrentCUDAStream()));
  return true;
}

}  // namespace jostle::cuda
