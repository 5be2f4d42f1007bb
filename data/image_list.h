#pragma once

#include "study/study.h"

namespace jostle {

// The image files of a folder with a subfolder for each class, or of a table, with their labels.
struct ImageList {
  std::vector<std::filesystem::path> files;
  std::vector<int64_t> labels;   // empty if there are none
  int64_t numbered_classes = 0;  // if classes were numbered in the order of their names: how many

  static ImageList of(const Study& study);
};

}  // namespace jostle
