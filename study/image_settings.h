#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <vector>

#include "study/places.h"

namespace jostle {

class Section;

// The keys of the [data] table that turn image files into a model's input, in torchvision's order.
struct ImageSettings {
  std::vector<int64_t> resize;  // none, the short side, or height and width
  bool bicubic = false;
  std::vector<int64_t> crop;  // none, or height and width
  std::vector<double> mean;   // one, or one for each channel
  std::vector<double> deviation;
  std::optional<std::filesystem::path> classes;

  // Whether `path` is a folder of images or a table of them.
  static bool apply_to(const std::filesystem::path& path);
  static ImageSettings parse(Section& data, Places& places);
};

}  // namespace jostle
