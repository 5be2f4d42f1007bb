#pragma once

namespace jostle {

struct Extent {
  int height;
  int width;

  bool operator==(const Extent&) const = default;
};

// How a convolution or a pooling slides over an image.
struct Window {
  Extent size;
  Extent stride;
  Extent padding;
  Extent dilation;

  bool operator==(const Window&) const = default;
};

inline constexpr Window kOnePixel{{1, 1}, {1, 1}, {0, 0}, {1, 1}};

}  // namespace jostle
