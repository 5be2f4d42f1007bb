#include <CLI/CLI.hpp>
#include <iostream>

#include "cli/commands.h"
#include "support/errors.h"
#include "support/version.h"

namespace jostle::cli {
namespace {

// Adds a subcommand whose options live as long as the parser does.
template <class Options, class Action>
std::pair<CLI::App&, Options&> add_command(CLI::App& app, int& status, const char* name,
                                           const char* description, Action action) {
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand(name, description);
  command->callback([options, action, &status] { status = action(*options); });
  return {*command, *options};
}

void add_run(CLI::App& app, int& status) {
  auto [command, options] = add_command<RunOptions>(
      app, status, "run", "Run a study, or resume what the folder holds", run);
  command.add_option("study", options.study, "The study, as TOML or JSON")->required();
  command.add_option("--out", options.out, "The folder for results")->required();
  command.footer(
      "Rates, probabilities and relative sizes in a study are fractions: 0.05 means 5%.\n"
      "A bit fault's rate is per bit, and bit 0 is the least significant. Times are in "
      "seconds\nand conductances in microsiemens.");
}

void add_export(CLI::App& app, int& status) {
  auto [command, options] = add_command<ExportOptions>(
      app, status, "export", "Print a row of CSV for each trial", export_rows);
  command.add_option("results", options.results, "A folder of results")->required();
  CLI::Option* per_class =
      command.add_flag("--per-class", options.per_class, "A row for each trial and class");
  command
      .add_option("--group-by", options.group_by,
                  "A row of means for each value of these columns, such as tensor,bit")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->excludes(per_class);
}

void add_replay(CLI::App& app, int& status) {
  auto [command, options] = add_command<ReplayOptions>(
      app, status, "replay", "Write one trial's weights or faults", replay);
  command.add_option("results", options.results, "A folder of results")->required();
  command.add_option("--point", options.point, "The sweep point, from 0");
  command.add_option("--trial", options.trial, "The trial, from 0")->required();
  command.add_option("--weights", options.weights, "Write the state dict here, as safetensors");
  command.add_option("--faults", options.faults, "Write the flipped bits here, as CSV");
  command.add_option("--model", options.model, "The model, if it has moved");
  command.add_option("--device", options.device, "Where to draw them; all give the same")
      ->capture_default_str();
}

void add_inspect(CLI::App& app, int& status) {
  auto [command, model] = add_command<std::filesystem::path>(
      app, status, "inspect", "List a model's inputs, outputs and what can be targeted", inspect);
  command.add_option("model", model, "A torch.export archive (.pt2)")->required();
}

int parse_and_run(int argc, char** argv) {
  CLI::App app("Measures how a trained network behaves when its weights are disturbed.", "jostle");
  app.set_version_flag("--version", kVersion);
  app.require_subcommand(1);
  int status = kDone;
  for (const auto add : {add_run, add_export, add_replay, add_inspect}) add(app, status);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kDone : kBadInput;
  }
  if (!std::cout.flush()) fail("cannot write to standard output");
  return status;
}

}  // namespace
}  // namespace jostle::cli

int main(int argc, char** argv) {
  try {
    return jostle::cli::parse_and_run(argc, argv);
  } catch (const jostle::InputError& error) {
    std::cerr << "jostle: " << error.what() << '\n';
    return jostle::cli::kBadInput;
  } catch (const std::exception& error) {
    std::cerr << "jostle: " << jostle::first_line(error.what()) << '\n';
    return jostle::cli::kFailed;
  }
}
