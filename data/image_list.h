#pragma once

#include "study/study.h"

namespace jostle {

// The image files of a folder with a subfolder for each class, or of a table, with their labels.
struct ImageList {
  std::vector<std::filesystem::path> files;
  std::vector<int64_t> labels;                // empty if there are none
  std::vector<std::string> numbered_classes;  // if the order of their names numbered them

  static ImageList of(const Study& study);
};

}  // namespace jostle
