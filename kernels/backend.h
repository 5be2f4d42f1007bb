// All that differs between kinds of device. The layers below this one are written once.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels/layers.h"
#include "perturbations/float_formats.h"

namespace jostle {

class Launches;

// A moment in a stream's work.
class Event {
 public:
  virtual ~Event() = default;
  // Blocks the calling thread.
  virtual void wait() const {}
  // Holds back only the calling thread's stream.
  virtual void hold_current_stream() const {}
};

using Work = std::function<void()>;

struct Recording {
  Work replay;
  std::optional<std::string> obstacle;  // why a GPU could not capture it, and runs it step by step
};

// An ordered lane of work. While it lives, it is where its thread's work goes. On the CPU all work
// is done before the call that starts it returns.
class Stream {
 public:
  virtual ~Stream() = default;

  virtual std::shared_ptr<Event> mark() { return std::make_shared<Event>(); }
  void finish() { mark()->wait(); }

  // Returns something that does `work` again on the same memory, as cheaply as the device allows.
  // It may run `work` once on the way. Call it, and destroy it, before the stream goes.
  // `rehearsed` says that it is a part of work that has been captured here, which needs no such
  // run.
  virtual Recording record(Work work, bool /*rehearsed*/) {
    return {std::move(work), std::nullopt};
  }

  // Operators are called only from work that is given to this or to record().
  virtual void run(const Work& work) { work(); }
};

struct StreamOptions {
  int threads = 1;  // on the CPU
  bool tf32 = false;
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual int device_count() const = 0;
  virtual std::string device_name(at::Device device) const = 0;
  virtual uint64_t free_memory(at::Device device) const = 0;
  virtual std::unique_ptr<Stream> open_stream(at::Device device,
                                              const StreamOptions& options) const = 0;
  virtual const Launches& launches() const = 0;
  // The error, if there is one, that leaves this process unable to use such devices.
  virtual std::optional<std::string> lasting_failure() const { return std::nullopt; }

  // Whether one launch convolves a stack of trials, so that lockstep pays.
  virtual bool convolves_stacks(at::Device /*device*/) const { return false; }

  // Faster forms of ATen operators. Each returns false, having done nothing, if it has none.
  virtual bool convolve(const Convolution& /*convolution*/) const { return false; }
  virtual bool convolve_group(const ConvolutionGroup& /*group*/) const { return false; }
  virtual bool layer_norm(const LayerNorm& /*norm*/) const { return false; }
  virtual bool attend(const Attention& /*attention*/) const { return false; }
  virtual bool rotate(const Rotation& /*rotation*/) const { return false; }
  virtual bool pool(const at::Tensor& /*input*/, const Pooling& /*pooling*/,
                    const at::Tensor& /*output*/) const {
    return false;
  }
};

const Backend& cpu_backend();
// Null in a build without CUDA.
const Backend* cuda_backend();

inline const Backend& backend_of(at::Device device) {
  return device.is_cuda() ? *cuda_backend() : cpu_backend();
}

// Checks that each named device is there. No names means the first GPU, or else the CPU.
std::vector<at::Device> find_devices(const std::vector<std::string>& names,
                                     const std::string& source);

// The cores that this process may use.
int cpu_cores();

bool has_storage(at::ScalarType type);
Storage storage_of(at::ScalarType type);

}  // namespace jostle
