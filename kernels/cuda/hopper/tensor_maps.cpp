#include "kernels/cuda/hopper/tensor_maps.h"

#include <array>

#include "support/errors.h"

namespace jostle::cuda {

namespace {

// Through the runtime, so that the program also starts on a machine with no driver.
template <class Function>
Function* driver_function(const char* name) {
  constexpr unsigned kSince = 12000;
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion(name, &function, kSince, cudaEnableDefault);
  if (function == nullptr) fail("the CUDA driver has no ", name);
  return reinterpret_cast<Function*>(function);
}

CUtensorMapSwizzle swizzle_for(uint64_t row_bytes) {
  return row_bytes == 128 ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B;
}

void check(CUresult result) {
  if (result != CUDA_SUCCESS) fail("the CUDA driver refused a tensor map, with error ", result);
}

}  // namespace

CUtensorMap map_boxes(CUtensorMapDataType type, const std::byte* data,
                      const std::vector<MappedAxis>& axes) {
  static const auto encode =
      driver_function<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  std::vector<cuuint64_t> sizes;
  std::vector<cuuint64_t> strides;
  std::vector<cuuint32_t> box;
  for (const MappedAxis& axis : axes) {
    sizes.push_back(axis.size);
    strides.push_back(axis.stride);
    box.push_back(axis.box);
  }
  const std::vector<cuuint32_t> steps(axes.size(), 1);
  CUtensorMap map;
  check(encode(&map, type, axes.size(), const_cast<std::byte*>(data), sizes.data(),
               strides.data() + 1, box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
               swizzle_for(box[0] * strides[0]), CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
               CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  return map;
}

CUtensorMap map_windows(CUtensorMapDataType type, const Layer& layer, int windows, int bytes) {
  static const auto encode =
      driver_function<decltype(cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col");
  const auto [size, stride, padding, dilation] = layer.window;
  const cuuint64_t images =
      static_cast<cuuint64_t>(layer.samples) * (layer.input.stride != 0 ? layer.trials : 1);
  const std::array<cuuint64_t, 4> sizes{static_cast<cuuint64_t>(layer.inputs),
                                        static_cast<cuuint64_t>(layer.input_size.width),
                                        static_cast<cuuint64_t>(layer.input_size.height), images};
  const cuuint64_t pixel = static_cast<cuuint64_t>(layer.input_stride) * bytes_of(layer.storage);
  const std::array<cuuint64_t, 3> strides{pixel, pixel * sizes[1], pixel * sizes[1] * sizes[2]};
  // How far the first and the last window's corner lie from the image's.
  const std::array lower{-padding.width, -padding.height};
  const std::array upper{padding.width - (size.width - 1) * dilation.width,
                         padding.height - (size.height - 1) * dilation.height};
  const std::array<cuuint32_t, 4> steps{1, static_cast<cuuint32_t>(stride.width),
                                        static_cast<cuuint32_t>(stride.height), 1};
  CUtensorMap map;
  check(encode(&map, type, 4, const_cast<std::byte*>(layer.input.data), sizes.data(),
               strides.data(), lower.data(), upper.data(), bytes / bytes_of(layer.storage), windows,
               steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_for(bytes),
               CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  return map;
}

}  // namespace jostle::cuda
