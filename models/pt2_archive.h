// The files inside a torch.export archive. Nothing in it is unpickled or loaded as code.
#pragma once

#include <ATen/core/Tensor.h>

#include <nlohmann/json.hpp>

#include "support/zip_archive.h"

namespace jostle {

class Pt2Archive {
 public:
  explicit Pt2Archive(const MappedFile& file);

  // The exported program, after a check of its schema version.
  nlohmann::json program();

  // A view of the archive's bytes. Tensors that shared memory when they were saved do so here.
  at::Tensor tensor(const std::string& name);

  static at::ScalarType dtype_of(int64_t code);

 private:
  nlohmann::json read_json(const std::string& name);

  std::string path_;
  ZipArchive zip_;
  std::string root_;
  std::map<std::string, nlohmann::json> payloads_;  // by tensor name
  std::map<std::string, at::Tensor> storages_;      // by member name
};

}  // namespace jostle
