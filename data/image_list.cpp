#include "data/image_list.h"

#include <algorithm>
#include <set>

#include "support/csv.h"
#include "support/errors.h"
#include "support/files.h"

namespace jostle {

namespace {

namespace fs = std::filesystem;

// Formats that cannot be decoded are listed too, so that they are refused rather than left out.
bool has_image_extension(const fs::path& path) {
  static const std::set<std::string> extensions{".jpg",  ".jpeg", ".png", ".bmp", ".gif",  ".tif",
                                                ".tiff", ".webp", ".ppm", ".pgm", ".heic", ".avif"};
  return extensions.contains(lower_case(path.extension()));
}

void list_folder(const Study& study, std::vector<fs::path>& files,
                 std::vector<std::string>& names) {
  constexpr int kDeepest = 16;
  for (auto entry = fs::recursive_directory_iterator(
           study.data, fs::directory_options::follow_directory_symlink);
       entry != fs::recursive_directory_iterator(); ++entry) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.') || name == "__MACOSX") {
      entry.disable_recursion_pending();
    } else if (entry.depth() > kDeepest) {
      refuse(study.data.string(), ": folders are nested too deeply, or a link leads in a circle.");
    } else if (entry->is_symlink() && study.places.root &&
               !lies_under(entry->path(), *study.places.root)) {
      refuse(entry->path().string(), " is a link that leads out of the service's root.");
    } else if (!entry->is_directory() && has_image_extension(name)) {
      files.push_back(entry->path());
    }
  }
  std::ranges::sort(files);
  const auto is_loose = [&](const fs::path& file) { return file.parent_path() == study.data; };
  if (std::ranges::all_of(files, is_loose)) return;
  for (const fs::path& file : files) {
    if (is_loose(file))
      refuse(file.string(), " lies beside the folders of the classes. Move it into one, or away.");
    names.push_back(*file.lexically_relative(study.data).begin());
  }
}

void list_table(const Study& study, std::vector<fs::path>& files, std::vector<std::string>& names) {
  const CsvTable table = CsvTable::read(study.data);
  const size_t file_column = table.column("file");
  const size_t label_column = table.header.size() > 1 ? table.column("label") : file_column;
  for (const auto& [number, cells] : table.rows) {
    std::string written = cells[file_column];
    std::ranges::replace(written, '\\', '/');
    const fs::path& file = files.emplace_back(study.data.parent_path() / written);
    if (study.places.root && !lies_under(file, *study.places.root))
      refuse(table.path, ", row ", number, ": the file lies outside the service's root.");
    if (std::error_code absent; !fs::is_regular_file(file, absent))
      refuse(table.path, ", row ", number, ": there is no file ", file.string(),
             ". Paths start at the table's folder.");
    if (label_column == file_column) continue;
    if (names.emplace_back(composed(cells[label_column])).empty())
      refuse(table.path, ", row ", number, ": the label is empty.");
  }
}

std::map<std::string, int64_t> read_class_map(const fs::path& path) {
  const CsvTable table = CsvTable::read(path);
  std::map<std::string, int64_t> labels;
  for (const CsvTable::Row& row : table.rows) {
    const auto label = static_cast<int64_t>(table.index(row, table.column("label"), INT32_MAX));
    const auto [known, is_new] =
        labels.try_emplace(composed(row.cells[table.column("class")]), label);
    if (known->second != label)
      refuse(table.path, ", row ", row.number, ": '", known->first, "' has another label above.");
  }
  return labels;
}

// As torchvision numbers them, unless their names are numbers that say otherwise.
std::map<std::string, int64_t> number_by_name(const std::vector<std::string>& names,
                                              const Study& study) {
  std::map<std::string, int64_t> labels;
  for (const auto& name : names) labels[name] = 0;
  const bool all_numbers = std::ranges::all_of(
      labels, [](const auto& entry) { return parse_number(entry.first).has_value(); });
  int64_t next = 0;
  for (auto& [name, label] : labels) {
    label = next++;
    if (!all_numbers || parse_number(name) == label) continue;
    refuse(study.data.string(), ": the class '", name, "' would be number ", label,
           " in the order of names. Say which the model uses with data.classes, a CSV of "
           "class,label.");
  }
  return labels;
}

}  // namespace

ImageList ImageList::of(const Study& study) {
  ImageList list;
  std::vector<std::string> names;
  const bool is_folder = fs::is_directory(study.data);
  try {
    (is_folder ? list_folder : list_table)(study, list.files, names);
  } catch (const fs::filesystem_error& error) {
    refuse(study.data.string(), ": cannot list it: ", error.code().message(), ".");
  }
  if (list.files.empty())
    refuse(study.data.string(), ": there are no images here. Check data.path.");

  const auto& class_map = study.images.value().classes;
  if (!class_map && !is_folder &&
      std::ranges::any_of(names, [](const auto& name) { return parse_number(name).has_value(); })) {
    for (size_t i = 0; i < names.size(); ++i) {
      const double label = parse_number(names[i]).value_or(NAN);
      if (!(std::abs(label) < 0x1p31 && label == std::floor(label))) {
        refuse(study.data.string(), ": the label of ", list.files[i].filename().string(), " is '",
               names[i], "', but others are class numbers. Correct it, or give data.classes.");
      }
      list.labels.push_back(static_cast<int64_t>(label));
    }
    return list;
  }
  const auto labels = class_map ? read_class_map(*class_map) : number_by_name(names, study);
  if (!class_map) {
    for (const auto& [name, label] : labels) list.numbered_classes.push_back(name);
  }
  for (const auto& name : names) {
    const auto label = labels.find(class_map ? composed(name) : name);
    if (label == labels.end())
      refuse(class_map->string(), ": there is no row for the class '", name, "'. Add one.");
    list.labels.push_back(label->second);
  }
  return list;
}

}  // namespace jostle
