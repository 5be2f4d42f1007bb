#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>

namespace jostle {

// A JPEG or PNG file, whatever its name, as [height, width, channels] bytes. It gives what Pillow's
// convert("RGB") or convert("L") does: alpha is dropped, and EXIF rotation is not applied.
at::Tensor decode_image(const std::filesystem::path& path, int64_t channels);

}  // namespace jostle
