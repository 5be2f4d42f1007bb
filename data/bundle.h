#pragma once

#include "data/samples.h"
#include "study/json.h"

namespace jostle {

// A study as another machine can run it: each path is `prefix` and the hash of a file's contents.
// Images travel decoded.
struct Bundle {
  Json document;
  std::map<std::string, std::shared_ptr<const MappedFile>> files;  // by hash

  // `samples` are needed only for images.
  static Bundle of(const Study& study, const std::function<Samples()>& samples,
                   const std::string& prefix);
};

}  // namespace jostle
