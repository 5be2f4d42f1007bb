#include "data/samples.h"

#include "data/images.h"
#include "models/roles.h"
#include "support/errors.h"

namespace jostle {
namespace {

std::optional<Array> take(Arrays& arrays, const std::string& name) {
  auto entry = arrays.extract(name);
  return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
}

std::vector<std::string> names_of(const Arrays& arrays) {
  std::vector<std::string> names;
  for (const auto& [name, array] : arrays) names.push_back(name);
  return names;
}

Array take_input(Arrays& arrays, size_t input, const std::string& source, const Model& model) {
  const std::string& name = model.input_names[input];
  auto array = take(arrays, name);
  // Export adds a suffix to an argument whose name Python or the graph already uses.
  if (!array && name.ends_with("_1")) array = take(arrays, name.substr(0, name.size() - 2));
  if (!array && input == 0) array = take(arrays, "inputs");
  if (!array) {
    refuse(source, ": there is no tensor for the model's input '", name, "' (",
           model.describe(model.graph.inputs[input]), "). Name one '", input == 0 ? "inputs" : name,
           "'. The file's other tensors: ", arrays.empty() ? "none" : join(names_of(arrays)), ".");
  }
  return *array;
}

class Fitter {
 public:
  Fitter(Samples& samples, const Model& model, Task task)
      : samples_(samples), model_(model), leading_axes_(task == Task::kMultipleChoice ? 2 : 1) {}

  void fit() {
    for (size_t input = 0; input < samples_.inputs.size(); ++input) {
      check_dtype(input);
      bind_sizes(input);
    }
    bind_batch();
    for (size_t input = 0; input < samples_.inputs.size(); ++input) {
      check_sizes(input);
      check_token_ids(input);
    }
  }

 private:
  const Value& declared(size_t input) const {
    return model_.graph.values[model_.graph.inputs[input]];
  }

  [[noreturn]] void misfit(size_t input, const std::string& remedy) const {
    const Array& array = samples_.inputs[input];
    refuse(array.origin, " is ", array.describe(), ", which does not fit the model's input '",
           model_.input_names[input], "', ", model_.describe(model_.graph.inputs[input]), ". ",
           remedy);
  }

  void check_dtype(size_t input) const {
    const bool wants_float = at::isFloatingType(declared(input).dtype);
    if (wants_float != at::isFloatingType(samples_.inputs[input].dtype)) {
      misfit(input,
             wants_float ? "Convert it to floats, scaled as in training." : "Save it as integers.");
    }
  }

  SizeRange range_of(const std::string& symbol) const {
    const auto found = model_.size_ranges.find(symbol);
    return found == model_.size_ranges.end() ? SizeRange{} : found->second;
  }

  void bind_sizes(size_t input) {
    const Array& array = samples_.inputs[input];
    const auto& expressions = declared(input).size_expressions;
    if (expressions.empty() || array.sizes.size() != expressions.size() + leading_axes_ - 1) {
      misfit(input, leading_axes_ == 1 ? "The first axis of each must count the samples."
                                       : "Multiple choice needs [questions, choices, tokens].");
    }
    if (array.bytes.empty()) misfit(input, "It is empty.");
    if (input == 0) {
      samples_.count = array.rows();
      samples_.choices = leading_axes_ == 1 ? 1 : array.sizes[1];
    }
    if (array.rows() != samples_.count ||
        (leading_axes_ > 1 && array.sizes[1] != samples_.choices)) {
      misfit(input, concat("The first input is ", samples_.inputs[0].describe(),
                           ", and all need the same number of samples."));
    }
    for (size_t axis = 1; axis < expressions.size(); ++axis) {
      const auto symbol = as_symbol(expressions[axis]);
      if (!symbol) continue;
      const int64_t size = array.sizes[axis + leading_axes_ - 1];
      const SizeRange range = range_of(*symbol);
      if (size < range.least || size > range.most) {
        misfit(input, concat("Axis ", axis, " was exported for sizes from ", range.least, " to ",
                             range.most, "."));
      }
      samples_.symbols.emplace(*symbol, size);
    }
  }

  void bind_batch() {
    const std::string& leading = declared(0).size_expressions[0];
    samples_.batch_symbol = as_symbol(leading).value_or("");
    const int64_t fixed = evaluate_size(leading, {});
    const SizeRange rows =
        samples_.batch_symbol.empty() ? SizeRange{fixed, fixed} : range_of(samples_.batch_symbol);
    samples_.batches = {std::max<int64_t>(ceil_div(rows.least, samples_.choices), 1),
                        rows.most / samples_.choices};
    if (samples_.batches.least > samples_.batches.most) {
      misfit(0, "Export it with a plain dynamic batch axis, torch.export.Dim(\"batch\").");
    }
  }

  void check_sizes(size_t input) {
    const auto& expressions = declared(input).size_expressions;
    // Inputs can have batch axes of different names if no operator tied them together.
    if (const auto other = as_symbol(expressions[0]); other && *other != samples_.batch_symbol) {
      samples_.other_batch_symbols.push_back(*other);
    } else if (expressions[0] != declared(0).size_expressions[0]) {
      misfit(input, "Every input needs the same first axis, the batch. Make this one a buffer.");
    }
    for (size_t axis = 1; axis < expressions.size(); ++axis) {
      const int64_t expected = evaluate_size(expressions[axis], samples_.symbols);
      if (expected != kUnknownSize &&
          expected != samples_.inputs[input].sizes[axis + leading_axes_ - 1]) {
        misfit(input, "Reshape the data, or export the model for these sizes.");
      }
    }
  }

  // On a GPU, an index past the end of a table would bring down the whole process.
  void check_token_ids(size_t input) const {
    const Graph& graph = model_.graph;
    const std::vector<bool> is_view = views_of(graph, graph.inputs[input]);
    for (const Node& node : graph.nodes) {
      if (!node.is({"aten::embedding", "aten::embedding_bag"}) || !is_view[node.value("indices")]) {
        continue;
      }
      const int64_t rows =
          evaluate_size(graph.values[node.value("weight")].size_expressions.at(0), {});
      if (rows == kUnknownSize) continue;
      require_indices(samples_.inputs[input], rows, std::nullopt,
                      concat("the model's embedding has ", rows,
                             " token ids. Use the tokenizer that it was trained with"));
    }
  }

  Samples& samples_;
  const Model& model_;
  size_t leading_axes_;
};

}  // namespace

Symbols Samples::symbols_at(int64_t batch) const {
  Symbols all = symbols;
  all[batch_symbol] = batch * choices;
  for (const auto& symbol : other_batch_symbols) all[symbol] = batch * choices;
  return all;
}

Samples fit_samples(ArrayFile file, const std::string& source, const Model& model, Task task) {
  Samples samples{.hash = file.hash, .numbered_classes = file.numbered_classes};
  for (size_t input = 0; input < model.input_names.size(); ++input) {
    samples.inputs.push_back(take_input(file.arrays, input, source, model));
  }
  samples.labels = take(file.arrays, "labels");
  if (task == Task::kMultipleChoice) samples.continuation = take(file.arrays, "continuation");
  samples.unused = names_of(file.arrays);
  if (const auto misspelt = nearest("labels", samples.unused); misspelt && !samples.labels) {
    refuse(source, ": it has a tensor '", *misspelt, "'. Did you mean 'labels'? Rename it.");
  }
  Fitter(samples, model, task).fit();
  if (samples.labels && samples.labels->rows() != samples.count) {
    refuse(samples.labels->origin, " is ", samples.labels->describe(), ", but there are ",
           counted(samples.count, "sample"), ". Give labels for each.");
  }
  return samples;
}

Samples load_samples(const Study& study, const Model& model,
                     const std::function<ArrayFile(const std::filesystem::path&)>& read) {
  const auto& sizes = model.graph.values[model.graph.inputs[0]].size_expressions;
  const bool takes_grey = sizes.size() == 4 && evaluate_size(sizes[1], {}) == 1;
  ArrayFile file = study.images ? read_images(study, takes_grey ? 1 : 3) : read(study.data);
  if (study.labels) {
    ArrayFile other = read(*study.labels);
    if (file.arrays.contains("labels")) {
      refuse(study.source, ": data.labels is given, but ", study.data.string(),
             " holds labels too. Remove one.");
    }
    const auto labels =
        other.arrays.size() == 1 ? other.arrays.begin() : other.arrays.find("labels");
    if (labels == other.arrays.end()) {
      refuse(study.labels->string(), ": there is no tensor named 'labels'. Rename the right one.");
    }
    file.arrays["labels"] = labels->second;
    file.hash += "+" + other.hash;
  }
  return fit_samples(std::move(file), study.data.string(), model, study.task());
}

void require_indices(const Array& array, int64_t limit, std::optional<int64_t> ignored,
                     const std::string& reason) {
  constexpr size_t kBytesAtOnce = 1 << 22;
  const auto step =
      static_cast<int64_t>(1 + kBytesAtOnce * array.rows() / (array.bytes.size() + 1));
  for (int64_t first = 0; first < array.rows(); first += step) {
    const at::Tensor rows =
        array.read_rows(first, std::min(step, array.rows() - first)).to(at::kDouble);
    const double* values = rows.const_data_ptr<double>();
    for (int64_t i = 0; i < rows.numel(); ++i) {
      const double value = values[i];
      if ((value >= 0 && value < static_cast<double>(limit) && value == std::floor(value)) ||
          value == ignored) {
        continue;
      }
      refuse(array.origin, " holds ", number_text(value), " at sample ",
             first + i / (rows.numel() / rows.size(0)), ", outside the whole numbers 0 to ",
             limit - 1, ": ", reason, ".");
    }
  }
}

}  // namespace jostle
