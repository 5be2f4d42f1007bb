// Moving lanes between registers and a padded tensor.
#pragma once

#include "perturbations/float_formats.h"
#include "perturbations/site.h"

namespace jostle {

template <class T>
struct alignas(4 * sizeof(T)) Quad {
  Lanes<T, 4> items;
};

// Lanes past the end of the tensor read its padding, or are zero.
template <class Layout>
JOSTLE_HD Lanes<float, Layout::kLanes> load_lanes(const std::byte* tensor, Storage storage,
                                                  uint32_t size, const Layout& layout) {
  Lanes<float, Layout::kLanes> values;
  with_type(storage, [&](auto type) {
    using T = decltype(type);
    if (Layout::kContiguous && layout.first + Layout::kLanes <= size) {
      const T* items = reinterpret_cast<const T*>(tensor) + layout.first;
      JOSTLE_UNROLL
      for (int i = 0; i < Layout::kLanes; ++i) values[i] = items[i].value();
      return;
    }
    JOSTLE_UNROLL
    for (int lane = 0; lane < Layout::kLanes; lane += 4) {
      const uint32_t element = layout.element(lane);
      Quad<T> quad{};
      if (element < size) quad = reinterpret_cast<const Quad<T>*>(tensor)[element / 4];
      JOSTLE_UNROLL
      for (int i = 0; i < 4; ++i) values[lane + i] = quad.items[i].value();
    }
  });
  return values;
}

template <class Layout>
JOSTLE_HD void store_lanes(const Lanes<float, Layout::kLanes>& values, std::byte* tensor,
                           Storage storage, uint32_t size, const Layout& layout) {
  with_type(storage, [&](auto type) {
    using T = decltype(type);
    if (Layout::kContiguous && layout.first + Layout::kLanes <= size) {
      T* items = reinterpret_cast<T*>(tensor) + layout.first;
      JOSTLE_UNROLL
      for (int i = 0; i < Layout::kLanes; ++i) items[i] = T::nearest(values[i]);
      return;
    }
    JOSTLE_UNROLL
    for (int lane = 0; lane < Layout::kLanes; lane += 4) {
      const uint32_t element = layout.element(lane);
      Quad<T> quad;
      JOSTLE_UNROLL
      for (int i = 0; i < 4; ++i) quad.items[i] = T::nearest(values[lane + i]);
      if (element < size) reinterpret_cast<Quad<T>*>(tensor)[element / 4] = quad;
    }
  });
}

}  // namespace jostle
