#pragma once

#include <cudnn_graph.h>

#include <memory>
#include <vector>

#include "support/errors.h"

namespace jostle::cuda {

inline void check(cudnnStatus_t status, const char* action) {
  if (status != CUDNN_STATUS_SUCCESS) {
    fail("cuDNN could not ", action, ": ", cudnnGetErrorString(status));
  }
}

// One object of cuDNN's graph API. It keeps alive the descriptors that it refers to.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t made = nullptr;
    check(cudnnBackendCreateDescriptor(type, &made), "make a descriptor");
    handle_.reset(made, cudnnBackendDestroyDescriptor);
  }

  cudnnBackendDescriptor_t get() const {
    return static_cast<cudnnBackendDescriptor_t>(handle_.get());
  }

  template <class T>
  Descriptor& set(Name name, Type type, const std::vector<T>& values) {
    check(cudnnBackendSetAttribute(get(), name, type, std::ssize(values),
                                   static_cast<const void*>(values.data())),
          "set an attribute");
    return *this;
  }
  template <class T>
  Descriptor& set(Name name, Type type, const T& value) {
    return set(name, type, std::vector<T>{value});
  }
  Descriptor& set(Name name, const std::vector<int64_t>& values) {
    return set(name, CUDNN_TYPE_INT64, values);
  }
  Descriptor& refer(Name name, const std::vector<Descriptor>& others) {
    referred_.insert(referred_.end(), others.begin(), others.end());
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles_of(others));
  }

  // False if cuDNN does not support what is described.
  bool try_finalize() const { return cudnnBackendFinalize(get()) == CUDNN_STATUS_SUCCESS; }
  Descriptor& finalize() {
    check(cudnnBackendFinalize(get()), "finalize a descriptor");
    return *this;
  }

  template <class T>
  std::vector<T> read(Name name, Type type, int64_t most) const {
    std::vector<T> values(most);
    values.resize(read_into(name, type, most, values.data()));
    return values;
  }
  std::vector<Descriptor> read_descriptors(Name name, cudnnBackendDescriptorType_t type,
                                           int64_t most) const {
    std::vector<Descriptor> found;
    while (std::ssize(found) < most) found.emplace_back(type).referred_.push_back(*this);
    const int64_t count = read_into(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most,
                                    static_cast<void*>(handles_of(found).data()));
    found.erase(found.begin() + count, found.end());
    return found;
  }

 private:
  static std::vector<cudnnBackendDescriptor_t> handles_of(const std::vector<Descriptor>& all) {
    std::vector<cudnnBackendDescriptor_t> handles;
    handles.reserve(all.size());
    for (const Descriptor& one : all) handles.push_back(one.get());
    return handles;
  }

  int64_t read_into(Name name, Type type, int64_t most, void* values) const {
    int64_t count = 0;
    check(cudnnBackendGetAttribute(get(), name, type, most, &count, values), "read an attribute");
    return std::min(count, most);
  }

  std::vector<Descriptor> referred_;
  std::shared_ptr<void> handle_;
};

}  // namespace jostle::cuda
