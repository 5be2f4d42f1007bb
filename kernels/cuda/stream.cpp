#include "kernels/cuda/stream.h"

#include <ATen/Context.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/core/InferenceMode.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include <map>
#include <mutex>

#include "support/text.h"

namespace jostle::cuda {
namespace {

// LibTorch's TF32 switches and its capture bookkeeping belong to the process, so operators are
// issued, and graphs made and destroyed, by one thread at a time. Replays need no lock.
std::mutex& libtorch_mutex() {
  static std::mutex mutex;
  return mutex;
}

// LibTorch's own pool repeats after 32 streams. These are never destroyed, because its allocator
// and cuBLAS workspaces remember the streams that they have served.
class StreamLease {
 public:
  explicit StreamLease(at::Device device) : device_(device.index()) {
    const std::scoped_lock lock(idle_mutex);
    if (const auto reused = idle.find(device_); reused != idle.end()) {
      stream_ = idle.extract(reused).mapped();
      return;
    }
    const c10::cuda::CUDAGuard guard(device);
    C10_CUDA_CHECK(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
  }
  StreamLease(const StreamLease&) = delete;
  StreamLease& operator=(const StreamLease&) = delete;
  ~StreamLease() {
    cudaStreamSynchronize(stream_);
    const std::scoped_lock lock(idle_mutex);
    idle.emplace(device_, stream_);
  }

  c10::cuda::CUDAStream get() const { return c10::cuda::getStreamFromExternal(stream_, device_); }

 private:
  static inline std::mutex idle_mutex;
  static inline std::multimap<c10::DeviceIndex, cudaStream_t> idle;

  c10::DeviceIndex device_;
  cudaStream_t stream_ = nullptr;
};

class CudaEvent final : public Event {
 public:
  explicit CudaEvent(cudaStream_t stream) {
    // A blocking wait leaves the core to others; sixteen spinning evaluators would not.
    C10_CUDA_CHECK(
        cudaEventCreateWithFlags(&event_, cudaEventBlockingSync | cudaEventDisableTiming));
    C10_CUDA_CHECK(cudaEventRecord(event_, stream));
  }
  CudaEvent(const CudaEvent&) = delete;
  CudaEvent& operator=(const CudaEvent&) = delete;
  ~CudaEvent() override { cudaEventDestroy(event_); }

  void wait() const override { C10_CUDA_CHECK(cudaEventSynchronize(event_)); }
  void hold_current_stream() const override {
    C10_CUDA_CHECK(cudaStreamWaitEvent(c10::cuda::getCurrentCUDAStream(), event_));
  }

 private:
  cudaEvent_t event_ = nullptr;
};

// Tells whether work would make the host wait, which no graph can hold. A capture that fails
// half-way leaves LibTorch's allocator and generator in disorder, so it is better not begun.
class SynchronisationWatch final : public c10::WarningHandler {
 public:
  SynchronisationWatch() {
    c10::cuda::warning_state().set_sync_debug_mode(c10::cuda::SyncDebugMode::L_WARN);
  }
  SynchronisationWatch(const SynchronisationWatch&) = delete;
  SynchronisationWatch& operator=(const SynchronisationWatch&) = delete;
  ~SynchronisationWatch() override {
    c10::cuda::warning_state().set_sync_debug_mode(c10::cuda::SyncDebugMode::L_DISABLED);
  }

  void process(const c10::Warning& warning) override {
    seen_ = seen_ || warning.msg().find("synchronizing") != std::string::npos;
  }
  bool seen() const { return seen_; }

 private:
  bool seen_ = false;
  c10::WarningUtils::WarningHandlerGuard guard_{this};
};

class CudaStream final : public Stream {
 public:
  CudaStream(at::Device device, bool tf32) : lease_(device), current_(lease_.get()), tf32_(tf32) {}

  std::shared_ptr<Event> mark() override { return std::make_shared<CudaEvent>(lease_.get()); }

  void run(const Work& work) override {
    const auto lock = take_libtorch();
    work();
  }

  Recording record(Work work, bool rehearsed) override {
    std::shared_ptr<at::cuda::CUDAGraph> graph(new at::cuda::CUDAGraph, [](auto* doomed) {
      const std::scoped_lock lock(libtorch_mutex());
      delete doomed;
    });
    const auto obstacle = capture(work, rehearsed, *graph);
    if (obstacle) {
      return {[this, work = std::move(work)] { run(work); }, obstacle};
    }
    // The stream's graphs run one after another, so they can share their memory.
    pool_ = graph->pool();
    pool_holder_ = graph;
    return {[this, graph, launchable = graph->raw_cuda_graph_exec()] {
              C10_CUDA_CHECK(cudaGraphLaunch(launchable, lease_.get()));
            },
            std::nullopt};
  }

 private:
  std::unique_lock<std::mutex> take_libtorch() const {
    std::unique_lock lock(libtorch_mutex());
    at::globalContext().setAllowTF32CuBLAS(tf32_);
    at::globalContext().setAllowTF32CuDNN(tf32_);
    return lock;
  }

  // Returns what stood in the way, if anything did.
  std::optional<std::string> capture(const Work& work, bool rehearsed, at::cuda::CUDAGraph& graph) {
    const auto lock = take_libtorch();
    if (!rehearsed) {
      // The first run also makes the handles, plans and workspaces that a capture cannot.
      const SynchronisationWatch watch;
      work();
      if (watch.seen()) return "an operator hands a value or a size back to the host";
      finish();
      // The graph gets memory of its own, so what that run cached would be held twice.
      c10::cuda::CUDACachingAllocator::emptyCache();
    }
    std::optional<std::string> obstacle;
    graph.capture_begin(pool_, cudaStreamCaptureModeThreadLocal);
    for (const Work& step : {work, Work([&] { graph.capture_end(); })}) {
      try {
        step();
      } catch (const std::exception& error) {
        if (!obstacle) obstacle = first_line(error.what());
        cudaGetLastError();
      }
    }
    return obstacle;
  }

  StreamLease lease_;
  c10::cuda::CUDAStreamGuard current_;
  c10::InferenceMode inference_;
  bool tf32_;
  c10::MempoolId_t pool_{0, 0};
  std::shared_ptr<at::cuda::CUDAGraph> pool_holder_;
};

}  // namespace

std::unique_ptr<Stream> open_stream(at::Device device, const StreamOptions& options) {
  at::globalContext().lazyInitDevice(at::kCUDA);
  return std::make_unique<CudaStream>(device, options.tf32);
}

}  // namespace jostle::cuda
