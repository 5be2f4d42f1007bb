#include "engine/scoring.h"

#include "kernels/backend.h"
#include "support/errors.h"

namespace jostle {
namespace {

int64_t values_per_sample(const Array& array) {
  return c10::multiply_integers(array.sizes) / array.rows();
}

class ScoringPlanner {
 public:
  ScoringPlanner(const Study& study, const Model& model, const Samples& samples,
                 const Value& output, int64_t batch)
      : study_(study), model_(model), samples_(samples), sizes_(output.sizes) {
    if (sizes_.empty() || !output.has_known_sizes() || output.bytes() == 0 ||
        sizes_[0] % batch != 0) {
      misfit("its first axis does not count the samples. Choose another with model.output");
    }
    if (!at::isFloatingType(output.dtype)) {
      misfit("it is not floating point. Export the model so that it returns its logits");
    }
    outputs_per_sample_ = c10::multiply_integers(sizes_) / batch;
    scoring_.labels = samples.labels;
    const bool one_number = sizes_.size() == 1 || outputs_per_sample_ == 1;
    scoring_.task = study.score.task.value_or(
        one_number && !samples.labels ? Task::kRegression : Task::kClassification);
    if (one_number && scoring_.task != Task::kRegression) {
      misfit(
          "one number for each sample is no choice among classes. Set score.task = "
          "\"regression\", or return two logits");
    }
  }

  Scoring plan() {
    switch (scoring_.task) {
      case Task::kClassification: plan_classification(); break;
      case Task::kNextToken: plan_next_token(); break;
      case Task::kMultipleChoice: plan_multiple_choice(); break;
      case Task::kRegression: plan_regression(); break;
    }
    if (scoring_.labels && scoring_.task != Task::kRegression) check_labels();
    choose_metrics();
    if (study_.score.per_class) count_classes();
    return scoring_;
  }

 private:
  [[noreturn]] void misfit(const std::string& problem) const {
    refuse(study_.source, ": the output of ", model_.path.string(), " is [", join(sizes_),
           "] for one batch, and ", problem, ".");
  }

  [[noreturn]] void labels_misfit(const std::string& remedy) const {
    misfit(concat(samples_.labels->origin, " is ", samples_.labels->describe(), ". ", remedy));
  }

  void read_classes_along(int64_t axis) {
    scoring_.class_axis = axis;
    scoring_.classes = sizes_[axis];
    scoring_.rows_per_sample = outputs_per_sample_ / scoring_.classes;
  }

  void plan_classification() {
    const auto rank = std::ssize(sizes_);
    // Images have their channels first; sequences have their features last.
    read_classes_along(rank == 3 && sizes_[2] > 1 ? 2 : 1);
    if (!samples_.labels) return;
    const int64_t given = values_per_sample(*samples_.labels);
    if (given != scoring_.rows_per_sample)
      read_classes_along(scoring_.class_axis == 1 ? rank - 1 : 1);
    if (given != scoring_.rows_per_sample) {
      labels_misfit(given == outputs_per_sample_
                        ? "Give class numbers, not one-hot rows, or set score.task = \"regression\""
                        : "Give one class number for each sample, or for each position");
    }
    if (rank == 3 && given > 1 && !study_.score.task) {
      labels_misfit(
          "Say which they are: score.task = \"next_token\" shifts them by one position, "
          "and \"classification\" does not");
    }
  }

  void require_sequences() const {
    const Array& tokens = samples_.inputs[0];
    if (sizes_.size() != 3 || sizes_[1] != tokens.sizes.back() || sizes_[1] < 2 ||
        at::isFloatingType(tokens.dtype)) {
      misfit("this score.task needs [sequences, tokens, vocabulary] from token ids");
    }
  }

  // Position t is scored on token t + 1. Without labels, the tokens are their own labels.
  void plan_next_token() {
    require_sequences();
    read_classes_along(2);
    const Array& source = samples_.labels ? *samples_.labels : samples_.inputs[0];
    if (source.sizes != samples_.inputs[0].sizes) labels_misfit("Give one label for each token");
    const int64_t ignored = study_.score.ignore_index;
    require_indices(source, scoring_.classes, ignored, "that is the model's vocabulary");
    const at::Tensor labels = source.read().to(at::kLong).roll(-1, 1);
    labels.select(1, -1).fill_(ignored);
    const auto mask = std::ranges::find(model_.input_names, "attention_mask");
    if (!samples_.labels && mask != model_.input_names.end()) {
      const at::Tensor padding = samples_.inputs[mask - model_.input_names.begin()].read().eq(0);
      labels.masked_fill_(padding.logical_or(padding.roll(-1, 1)), ignored);
    }
    scoring_.labels = Array::of(labels, source.origin);
  }

  void plan_multiple_choice() {
    require_sequences();
    const auto& mask = samples_.continuation;
    if (!mask || mask->sizes != samples_.inputs[0].sizes) {
      refuse(study_.data.string(), ": multiple choice needs a tensor 'continuation', shaped like ",
             "the tokens, that is 1 on each answer's tokens and 0 elsewhere.");
    }
    require_indices(*mask, 2, std::nullopt, "it is a mask");
    require_indices(samples_.inputs[0], sizes_[2], std::nullopt, "that is the model's vocabulary");
    if (!mask->read().to(at::kBool).slice(2, 1).any(2).all().item().toBool()) {
      refuse(mask->origin, " marks no token of some answer, which would then always win. ",
             "Mark at least one, after the first position.");
    }
    scoring_.classes = samples_.choices;
    if (samples_.labels && values_per_sample(*samples_.labels) != 1) {
      labels_misfit("Give the number of the right choice for each question");
    }
  }

  void plan_regression() {
    scoring_.classes = outputs_per_sample_;
    if (samples_.labels && values_per_sample(*samples_.labels) != outputs_per_sample_) {
      labels_misfit("A regression needs one target for each output");
    }
  }

  void check_labels() const {
    constexpr size_t kMostNamed = 20;
    if (const auto& names = samples_.numbered_classes;
        !names.empty() && std::ssize(names) != scoring_.classes) {
      refuse(study_.data.string(), " has ", names.size(), " classes but the model has ",
             scoring_.classes,
             ", so their order cannot number them. Give data.classes, a CSV of class,label. They "
             "are '",
             join(std::span(names).first(std::min(names.size(), kMostNamed)), "', '"),
             names.size() > kMostNamed ? "' and more." : "'.");
    }
    const Array& labels = *scoring_.labels;
    require_indices(labels, scoring_.classes, study_.score.ignore_index,
                    concat("the model has ", scoring_.classes,
                           " classes. Renumber the labels, or "
                           "set score.ignore_index to leave one value out"));
    for (int64_t row = 0; row < labels.rows(); ++row) {
      const at::Tensor sample = labels.read_rows(row, 1).to(at::kLong);
      if (sample.ne(study_.score.ignore_index).any().item().toBool()) return;
    }
    refuse(labels.origin, ": every label is the ignored ", study_.score.ignore_index,
           ", so nothing would be scored. Check the labels.");
  }

  void choose_metrics() {
    const bool ranks = scoring_.task != Task::kRegression;
    const bool labelled = scoring_.labels.has_value();
    const bool compares = study_.score.compare_outputs;
    const std::map<Metric, bool> applies{
        {kTop1, ranks && labelled},
        {kTop5, ranks && labelled},
        {kLoss, labelled},
        {kMismatch, ranks},
        {kNonfinite, true},
        {kChanged, true},
        {kMasked, compares},
        {kSdc5, ranks && compares},
        {kLogitError, compares},
        {kKl, ranks && compares},
        {kPerplexity, scoring_.task == Task::kNextToken},
        {kChangedActivations,
         std::ranges::any_of(study_.perturbations, [](const Perturbation& perturbation) {
           return perturbation.subject != Subject::kWeights;
         })}};
    for (const auto& [metric, wanted] : applies) {
      if (wanted) scoring_.metrics.push_back(metric);
    }
  }

  void count_classes() {
    if (!scoring_.labels || scoring_.task == Task::kRegression) {
      refuse(study_.source, ": score.per_class needs class labels. Add them, or remove the key.");
    }
    scoring_.class_sizes.resize(scoring_.classes);
    for (int64_t row = 0; row < scoring_.labels->rows(); ++row) {
      const at::Tensor sample = scoring_.labels->read_rows(row, 1).to(at::kLong);
      for (const int64_t label : std::span(sample.const_data_ptr<int64_t>(), sample.numel())) {
        if (label != study_.score.ignore_index) ++scoring_.class_sizes[label];
      }
    }
  }

  const Study& study_;
  const Model& model_;
  const Samples& samples_;
  std::vector<int64_t> sizes_;
  int64_t outputs_per_sample_ = 0;
  Scoring scoring_;
};

// The log-likelihood of each answer's tokens.
at::Tensor answer_likelihoods(const at::Tensor& logits, const at::Tensor& tokens,
                              const at::Tensor& continuation) {
  const at::Tensor next =
      tokens.slice(1, 1).to(at::kLong).unsqueeze(2).expand({logits.size(0), -1, -1, -1});
  const at::Tensor each =
      logits.slice(2, 0, -1).log_softmax(3, at::kFloat).gather(3, next).squeeze(3);
  return each.masked_fill(continuation.slice(1, 1).logical_not(), 0).sum(2);
}

}  // namespace

Scoring plan_scoring(const Study& study, const Model& model, const Samples& samples,
                     const Value& output, int64_t batch) {
  return ScoringPlanner(study, model, samples, output, batch).plan();
}

at::Tensor rows_of(const Scoring& scoring, const at::Tensor& output, const at::Tensor& tokens,
                   const at::Tensor& continuation) {
  const at::Tensor scores =
      scoring.task == Task::kMultipleChoice
          ? answer_likelihoods(output, tokens, continuation)
          : output.movedim(scoring.class_axis < 0 ? -1 : scoring.class_axis + 1, -1);
  const at::Tensor rows = scores.reshape({-1, scoring.classes}).contiguous();
  return has_storage(rows.scalar_type()) ? rows : rows.to(at::kFloat);
}

}  // namespace jostle
