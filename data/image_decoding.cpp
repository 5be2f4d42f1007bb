#include "data/image_decoding.h"

#include <ATen/ops/empty.h>
#include <spng.h>
#include <turbojpeg.h>

#include "support/errors.h"
#include "support/files.h"

namespace jostle {

namespace {

[[noreturn]] void broken_image(const MappedFile& file, std::string_view problem) {
  refuse(file.path().string(), ": this image cannot be read (", problem,
         "). Replace or remove it.");
}

at::Tensor blank_image(const MappedFile& file, int64_t height, int64_t width, int64_t channels) {
  constexpr int64_t kMostPixels = 1 << 27;
  if (height <= 0 || width <= 0 || height * width > kMostPixels) {
    broken_image(file, concat("it claims ", width, " by ", height, " pixels, and the limit is ",
                              count_text(kMostPixels), " in all"));
  }
  return at::empty({height, width, channels}, at::kByte);
}

at::Tensor decode_jpeg(const MappedFile& file) {
  const std::unique_ptr<void, decltype(&tjDestroy)> decoder(tjInitDecompress(), tjDestroy);
  const auto* bytes = reinterpret_cast<const unsigned char*>(file.bytes().data());
  // Cameras write many harmless oddities. A file that ends early is none of them.
  const auto check = [&](int status) {
    const std::string_view problem = tjGetErrorStr2(decoder.get());
    if (status != 0 && (tjGetErrorCode(decoder.get()) == TJERR_FATAL ||
                        problem.find("remature") != std::string_view::npos))
      broken_image(file, problem);
  };
  int width = 0;
  int height = 0;
  int sampling = 0;
  int colours = 0;
  // This fails on an unusual sampling that decodes well, so the sizes decide.
  tjDecompressHeader3(decoder.get(), bytes, file.bytes().size(), &width, &height, &sampling,
                      &colours);
  if (width == 0) broken_image(file, "its header is damaged");
  const bool inks = colours == TJCS_CMYK || colours == TJCS_YCCK;
  const at::Tensor image = blank_image(file, height, width, inks ? 4 : 3);
  check(tjDecompress2(decoder.get(), bytes, file.bytes().size(), image.data_ptr<uint8_t>(), width,
                      0, height, inks ? TJPF_CMYK : TJPF_RGB,
                      TJFLAG_ACCURATEDCT | TJFLAG_LIMITSCANS));
  // JPEG holds inks inverted, so each colour is its own value times that of black.
  return inks ? image.narrow(2, 0, 3)
                    .to(at::kFloat)
                    .mul(image.narrow(2, 3, 1))
                    .div(255)
                    .round()
                    .to(at::kByte)
              : image;
}

at::Tensor decode_png(const MappedFile& file) {
  const std::unique_ptr<spng_ctx, decltype(&spng_ctx_free)> decoder(spng_ctx_new(0), spng_ctx_free);
  const auto check = [&](int status) {
    if (status != 0) broken_image(file, spng_strerror(status));
  };
  spng_ihdr header{};
  check(spng_set_png_buffer(decoder.get(), file.bytes().data(), file.bytes().size()));
  check(spng_get_ihdr(decoder.get(), &header));
  at::Tensor image = blank_image(file, header.height, header.width, 3);
  check(spng_decode_image(decoder.get(), image.data_ptr(), image.nbytes(), SPNG_FMT_RGB8, 0));
  return image;
}

}  // namespace

at::Tensor decode_image(const std::filesystem::path& path, int64_t channels) {
  const MappedFile file(path);
  const std::string_view start = as_text(file.bytes());
  const bool is_png = start.starts_with("\x89PNG");
  if (!is_png && !start.starts_with("\xff\xd8"))
    broken_image(file, "it is neither a JPEG nor a PNG");
  at::Tensor image = is_png ? decode_png(file) : decode_jpeg(file);
  if (channels == 3) return image;
  // ITU-R 601 luma, in 16-bit fixed point.
  const auto weighted = [&](int channel, int weight) {
    return image.narrow(2, channel, 1).to(at::kInt).mul(weight);
  };
  return weighted(0, 19595)
      .add(weighted(1, 38470))
      .add(weighted(2, 7471))
      .add(0x8000)
      .div(0x10000, "floor")
      .to(at::kByte);
}

}  // namespace jostle
