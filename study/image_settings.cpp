#include "study/image_settings.h"

#include "study/section.h"
#include "support/text.h"

namespace jostle {

namespace {

// One number, or a list of `several`.
std::vector<double> one_or_several(Section& data, const std::string& key, size_t several,
                                   const Range& range) {
  const Json& given = data.require(key);
  if (!given.is_array()) return {data.to_number(key, given, range)};
  if (given.size() != 1 && given.size() != several)
    data.expected(key, concat("one number or a list of ", several), given);
  std::vector<double> numbers;
  for (const Json& item : given) numbers.push_back(data.to_number(key, item, range));
  return numbers;
}

std::vector<int64_t> pixel_sizes(Section& data, const std::string& key) {
  const auto sizes =
      one_or_several(data, key, 2, {1, 16384, "a whole number of pixels from 1 to 16,384", true});
  return {sizes.begin(), sizes.end()};
}

}  // namespace

bool ImageSettings::apply_to(const std::filesystem::path& path) {
  std::error_code unreadable;
  const std::string extension = lower_case(path.extension());
  return std::filesystem::is_directory(path, unreadable) || extension == ".csv" ||
         extension == ".tsv";
}

ImageSettings ImageSettings::parse(Section& data, Places& places) {
  ImageSettings settings;
  if (data.choice("preset", {"", "imagenet"}) == 1) {
    settings = {{256}, false, {224}, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
  } else if (data.find("mean") == nullptr || data.find("std") == nullptr) {
    data.reject("path",
                "names images, so [data] must say how they were scaled in training. Give mean and "
                "std (0 and 1 leave them from 0 to 1), or preset = \"imagenet\".");
  }
  if (data.find("resize") != nullptr) settings.resize = pixel_sizes(data, "resize");
  settings.bicubic = data.choice("interpolation", {"bilinear", "bicubic"}) == 1;
  if (data.find("crop") != nullptr) settings.crop = pixel_sizes(data, "crop");
  if (settings.crop.size() == 1) settings.crop.push_back(settings.crop[0]);
  if (data.find("mean") != nullptr) settings.mean = one_or_several(data, "mean", 3, kFinite);
  if (data.find("std") != nullptr)
    settings.deviation =
        one_or_several(data, "std", 3, {1e-12, kLargestFloat, "a positive number"});
  if (data.find("classes") != nullptr) settings.classes = data.path("classes", places);
  return settings;
}

}  // namespace jostle
