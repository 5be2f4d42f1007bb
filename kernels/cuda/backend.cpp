#include "kernels/backend.h"

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include <cstdlib>

#include "kernels/cuda/cublas_linear.h"
#include "kernels/cuda/cudnn_convolution.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/own_convolution.h"
#include "kernels/cuda/own_rows.h"
#include "kernels/cuda/stream.h"
#include "kernels/launches.h"

namespace jostle {
namespace {

cudaStream_t current_stream() { return c10::cuda::getCurrentCUDAStream(); }

Extent image_size(const at::Tensor& images) {
  return {static_cast<int>(images.size(2)), static_cast<int>(images.size(3))};
}

class CudaLaunches final : public Launches {
 public:
  void survey(const PerturbContext& context, const SurveyLaunch& launch) const override {
    cuda::survey(context, launch, current_stream());
    C10_CUDA_KERNEL_LAUNCH_CHECK();
  }

  void write(const PerturbContext& context, const WriteLaunch& launch) const override {
    cuda::write(context, launch, current_stream());
    C10_CUDA_KERNEL_LAUNCH_CHECK();
  }

  void score(const ScoreLaunch& launch) const override {
    cuda::score(launch, current_stream());
    C10_CUDA_KERNEL_LAUNCH_CHECK();
  }
};

class CudaBackend final : public Backend {
 public:
  // By default all streams share eight hardware queues and wait on each other.
  CudaBackend() { setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", /*replace=*/0); }

  int device_count() const override {
    int count = 0;
    return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
  }

  std::string device_name(at::Device device) const override {
    cudaDeviceProp properties{};
    C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, device.index()));
    return properties.name;
  }

  uint64_t free_memory(at::Device device) const override {
    const c10::cuda::CUDAGuard guard(device);
    size_t free = 0;
    size_t total = 0;
    C10_CUDA_CHECK(cudaMemGetInfo(&free, &total));
    return free;
  }

  std::unique_ptr<Stream> open_stream(at::Device device,
                                      const StreamOptions& options) const override {
    used_ = true;
    return cuda::open_stream(device, options);
  }

  const Launches& launches() const override { return launches_; }

  std::optional<std::string> lasting_failure() const override {
    if (!used_) return std::nullopt;
    // Any other error is cleared by being read, and asking about a stream causes none.
    cudaGetLastError();
    const cudaError_t status = cudaStreamQuery(cudaStreamPerThread);
    if (status == cudaSuccess || status == cudaErrorNotReady) return std::nullopt;
    return cudaGetErrorString(status);
  }

  bool convolve(const Convolution& convolution) const override {
    return cuda::multiply_with_cublas(convolution) || cuda::convolve_with_own_kernel(convolution) ||
           cuda::convolve_with_cudnn(convolution);
  }

  bool convolve_group(const ConvolutionGroup& group) const override {
    return cuda::convolve_group(group);
  }

  bool convolves_stacks(at::Device device) const override { return cuda::is_hopper(device); }
  bool layer_norm(const LayerNorm& norm) const override { return cuda::normalise_rows(norm); }
  bool attend(const Attention& attention) const override { return cuda::attend_to_rows(attention); }
  bool rotate(const Rotation& rotation) const override { return cuda::rotate_rows(rotation); }

  bool pool(const at::Tensor& input, const Pooling& pooling,
            const at::Tensor& output) const override {
    const Window& window = pooling.window;
    constexpr int kPackBytes = 16;
    if (!has_storage(input.scalar_type()) || window.dilation != Extent{1, 1} ||
        !input.is_contiguous(at::MemoryFormat::ChannelsLast) || output.numel() > INT32_MAX ||
        input.size(1) * input.element_size() % kPackBytes != 0 ||
        reinterpret_cast<uintptr_t>(input.data_ptr()) % kPackBytes != 0) {
      return false;
    }
    cuda::pool({input.data_ptr(), output.data_ptr(), storage_of(input.scalar_type()),
                static_cast<int>(input.size(0)), static_cast<int>(input.size(1)), image_size(input),
                image_size(output), window, pooling.averages},
               current_stream());
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    return true;
  }

 private:
  CudaLaunches launches_;
  mutable std::atomic<bool> used_ = false;
};

}  // namespace

const Backend* cuda_backend() {
  static const CudaBackend backend;
  return &backend;
}

}  // namespace jostle
