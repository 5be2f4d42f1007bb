#include "data/images.h"

#include <ATen/ops/_upsample_bicubic2d_aa.h>
#include <ATen/ops/_upsample_bilinear2d_aa.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>

#include <future>

#include "data/image_decoding.h"
#include "data/image_list.h"
#include "kernels/backend.h"
#include "support/errors.h"

namespace jostle {

namespace {

at::Tensor resized(const at::Tensor& image, const ImageSettings& settings) {
  std::vector<int64_t> sizes = settings.resize;
  if (sizes.size() == 1) {
    const int64_t short_side = std::min(image.size(2), image.size(3));
    sizes = {sizes[0] * image.size(2) / short_side, sizes[0] * image.size(3) / short_side};
  }
  if (sizes.empty() || image.sizes().slice(2) == sizes) return image;
  constexpr int64_t kMostPixels = 1 << 28;
  if (sizes[0] * sizes[1] > kMostPixels) refuse("it is too narrow to resize");
  return settings.bicubic ? at::_upsample_bicubic2d_aa(image, sizes, false)
                          : at::_upsample_bilinear2d_aa(image, sizes, false);
}

// Like torchvision, this pads an image that is too small with black, and rounds halves to even.
at::Tensor cropped(const at::Tensor& image, const std::vector<int64_t>& sizes) {
  std::vector<int64_t> margins;
  for (auto axis = std::ssize(sizes); axis-- > 0;) {
    const int64_t lacking = sizes[axis] - image.size(2 + axis);
    const int64_t before =
        lacking > 0 ? lacking / 2 : std::llrint(static_cast<double>(lacking) / 2);
    margins.insert(margins.end(), {before, lacking - before});
  }
  return margins.empty() ? image : at::constant_pad_nd(image, margins);
}

// [channels, height, width] bytes.
at::Tensor prepared(const std::filesystem::path& file, int64_t channels,
                    const ImageSettings& settings) {
  const at::Tensor image = decode_image(file, channels).unsqueeze(0).permute({0, 3, 1, 2});
  try {
    return cropped(resized(image, settings), settings.crop)[0];
  } catch (const InputError& error) {
    refuse(file.string(), ": ", error.what(), ". Replace or remove it.");
  }
}

at::Tensor normalised_levels(const Study& study, int64_t channels) {
  const auto by_channel = [&](const std::vector<double>& values) {
    if (std::ssize(values) > channels)
      refuse(study.source,
             ": the model takes grey images, so data.mean and data.std must be one number each.");
    return at::tensor(values).to(at::kFloat).unsqueeze(1);
  };
  return at::arange(256, at::kFloat)
      .div(255)
      .sub(by_channel(study.images->mean))
      .div(by_channel(study.images->deviation))
      .expand({channels, 256})
      .contiguous();
}

void decode_all(const ImageList& list, const ImageSettings& settings, const at::Tensor& pixels) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    const auto stream = cpu_backend().open_stream(at::kCPU, {.threads = 1});
    try {
      for (size_t i = next++; i < list.files.size(); i = next++) {
        const at::Tensor image = prepared(list.files[i], pixels.size(1), settings);
        if (image.sizes() != pixels.sizes().slice(1)) {
          refuse(list.files[i].string(), " comes out as ", image.sizes(), " but ",
                 list.files[0].filename().string(), " as ", pixels.sizes().slice(1),
                 ". Give data.crop.");
        }
        pixels[static_cast<int64_t>(i)].copy_(image);
      }
    } catch (...) {
      next = list.files.size();
      throw;
    }
  };
  std::vector<std::future<void>> workers(cpu_cores());
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  for (auto& worker : workers) worker.get();
}

}  // namespace

ArrayFile read_images(const Study& study, int64_t channels) {
  const ImageList list = ImageList::of(study);
  const at::Tensor levels = normalised_levels(study, channels);
  std::vector<int64_t> sizes = prepared(list.files[0], channels, *study.images).sizes().vec();
  sizes.insert(sizes.begin(), std::ssize(list.files));
  const auto bytes = static_cast<uint64_t>(c10::multiply_integers(sizes));
  if (const uint64_t free = cpu_backend().free_memory(at::kCPU); bytes > free) {
    refuse(study.data.string(), ": its ", counted(list.files.size(), "image"), " need ",
           bytes_text(bytes), " on the host, but only ", bytes_text(free), " is free. Use fewer.");
  }
  const at::Tensor pixels = at::empty(sizes, at::kByte);
  decode_all(list, *study.images, pixels);

  ArrayFile file{.numbered_classes = list.numbered_classes};
  Array& inputs = file.arrays["inputs"] =
      Array::of(pixels, "the image data of " + study.data.string());
  inputs.dtype = at::kFloat;
  inputs.levels = levels;
  if (!list.labels.empty())
    file.arrays["labels"] =
        Array::of(at::tensor(list.labels), "the labels of " + study.data.string());
  file.hash = digest(std::as_bytes(
      std::span<const char>(concat(digest(inputs.bytes), digest(Array::of(levels, "").bytes),
                                   digest(std::as_bytes(std::span(list.labels)))))));
  return file;
}

}  // namespace jostle
