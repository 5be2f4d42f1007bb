#include <iostream>

#include "cli/commands.h"
#include "models/model.h"
#include "models/taps.h"
#include "support/text.h"

namespace jostle::cli {
namespace {

using Table = std::vector<std::vector<std::string>>;

Table values_table(const Model& model, const std::vector<std::string>& names,
                   const std::vector<ValueId>& values) {
  Table table;
  for (size_t i = 0; i < names.size(); ++i)
    table.push_back({"", names[i], model.describe(values[i])});
  return table;
}

}  // namespace

int inspect(const std::filesystem::path& path) {
  const Model model = load_model(path);
  Table parameters{{"", "name", "role", "shape", "dtype", "weights"}};
  uint64_t weights = 0;
  for (const ModelTensor& tensor : model.tensors) {
    if (tensor.kind != ModelTensor::Kind::kParameter) continue;
    std::vector<std::string> roles;
    roles.reserve(tensor.roles.size());
    for (const Role role : tensor.roles) roles.push_back(role_names()[static_cast<size_t>(role)]);
    parameters.push_back({"", join(tensor.names, " = "), join(roles),
                          concat("[", join(tensor.sizes), "]"), dtype_name(tensor.dtype),
                          count_text(tensor.size())});
    weights += tensor.size();
  }
  std::cout << "Inputs\n"
            << aligned_table(values_table(model, model.input_names, model.graph.inputs), 3)
            << "\nOutputs\n"
            << aligned_table(values_table(model, model.output_names, model.graph.outputs), 3)
            << "\nParameters: " << counted(parameters.size() - 1, "tensor") << ", "
            << counted(weights, "weight") << '\n'
            << aligned_table(parameters, 5) << "\nModules\n";
  for (const auto& name : module_names(model)) std::cout << "  " << name << '\n';
  return kDone;
}

}  // namespace jostle::cli
