#include <unistd.h>

#include <CLI/CLI.hpp>
#include <climits>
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

void add_events(CLI::App& command, bool& events) {
  command.add_flag("--events", events, "Print progress as lines of JSON on standard output");
}

void add_run(CLI::App& app, int& status) {
  auto [command, options] = add_command<RunOptions>(
      app, status, "run", "Run a study, or resume what the folder holds", run);
  command.add_option("study", options.study, "The study, as TOML or JSON")->required();
  command.add_option("--out", options.out, "The folder for results")->required();
  command.add_option("--shard", options.shard, "Run share I of N, as I/N with I from 0");
  add_events(command, options.events);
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
  command.add_flag("--places", options.places, "Add a column that says where each trial ran");
  command
      .add_option("--group-by", options.group_by,
                  "A row of means for each value of these columns, such as tensor,bit")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->excludes(per_class);
}

void add_replay(CLI::App& app, int& status) {
  auto [command, options] = add_command<ReplayOptions>(
      app, status, "replay", "Write one trial's weights, faults or outputs", replay);
  command.add_option("results", options.results, "A folder of results")->required();
  command.add_option("--point", options.point, "The sweep point, from 0");
  command.add_option("--trial", options.trial, "The trial, from 0")->required();
  command.add_option("--weights", options.weights, "Write the state dict here, as safetensors");
  command.add_option("--faults", options.faults, "Write the flipped bits here, as CSV");
  command.add_option("--outputs", options.outputs,
                     "Write the model's output for the data here, as safetensors");
  command.add_option("--model", options.model, "The model, if it has moved");
  command.add_option("--device", options.device, "Where to draw them; all give the same")
      ->capture_default_str();
}

void add_inspect(CLI::App& app, int& status) {
  auto [command, model] = add_command<std::filesystem::path>(
      app, status, "inspect", "List a model's inputs, outputs and what can be targeted", inspect);
  command.add_option("model", model, "A torch.export archive (.pt2)")->required();
}

void add_merge(CLI::App& app, int& status) {
  auto [command, options] =
      add_command<FoldersOptions>(app, status, "merge", "Join the shards of one study", merge);
  command.add_option("shards", options.folders, "Their folders")->required();
  command.add_option("--out", options.out, "The folder for the whole")->required();
}

void add_report(CLI::App& app, int& status) {
  auto [command, options] =
      add_command<FoldersOptions>(app, status, "report", "Write report.html", report);
  command.add_option("results", options.folders, "A folder of results, or several to overlay")
      ->required();
  command.add_option("--out", options.out, "The page, if not report.html in the first folder");
}

void add_check(CLI::App& app, int& status) {
  auto [command, options] = add_command<CheckOptions>(
      app, status, "check",
      "Exit 1 if a result is worse than another, or than its bound, beyond chance", check);
  command.add_option("results", options.results, "A folder of results")->required();
  CLI::Option* against = command.add_option("--against", options.against,
                                            "The reference; without it, the study's [bound]");
  command.add_option("--metric", options.metric, "What to compare, if not the headline metric")
      ->needs(against);
  command
      .add_option("--tolerance", options.tolerance,
                  "What may be lost: of a share, or else relative to the median (0.005 means 0.5%)")
      ->check(CLI::Range(0.0, 1e6))
      ->needs(against)
      ->capture_default_str();
  command.add_option("--yield", options.yield, "The share of trials that must keep the bound")
      ->check(CLI::Range(0.0, 1.0))
      ->excludes(against);
  command.add_option("--alpha", options.alpha, "The risk of a false alarm, over all points")
      ->check(CLI::Range(0.0, 0.5))
      ->capture_default_str();
  command.add_option("--junit", options.junit, "Write JUnit XML here");
}

void add_machine(CLI::App& command, std::vector<std::string>& devices, TlsFiles& tls) {
  command
      .add_option("--devices", devices,
                  "Such as cuda:0,cpu; by default the first GPU, or else the CPU")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--tls-cert", tls.certificate, "This machine's certificate, as PEM");
  command.add_option("--tls-key", tls.key, "Its private key");
  command.add_option("--tls-ca", tls.authority,
                     "The authority that signs every CAF peer's certificate");
}

void add_serve(CLI::App& app, int& status) {
  auto [command, options] = add_command<ServiceSettings>(
      app, status, "serve", "Keep models resident, and run studies for other programs",
      [](const ServiceSettings& settings) {
        serve(settings);
        return kDone;
      });
  command.add_option("--root", options.root, "The folder for models, data, jobs and the token")
      ->required();
  command.add_option("--http", options.http_port, "The HTTP port; 0 takes a free one")
      ->capture_default_str();
  command.add_option("--caf", options.caf_port,
                     "Also open this port for actor messages and workers");
  command.add_option("--bind", options.address, "The address; any but loopback needs TLS")
      ->capture_default_str();
  add_machine(command, options.devices, options.tls);
  command.add_option_function<std::string>(
      "--memory",
      [&memory = options.memory](const std::string& text) {
        memory = parse_bytes(text);
        if (!memory) refuse("--memory must be a size such as 8GiB or 500MB, not '", text, "'.");
      },
      "The most that all jobs take on each device, such as 8GiB");
  command.add_option("--jobs", options.most_running, "How many run at once")
      ->check(CLI::Range(1, 64))
      ->capture_default_str();
  command.add_option("--patience", options.patience, "Seconds that outputs wait for a subscriber")
      ->check(CLI::Range(0.1, 86400.0))
      ->capture_default_str();
}

void add_submit(CLI::App& app, int& status) {
  auto [command, options] =
      add_command<SubmitOptions>(app, status, "submit", "Run a study on a service", submit_study);
  command.add_option("study", options.study, "The study, as TOML or JSON; its files are uploaded")
      ->required();
  command.add_option("--url", options.url, "The service")->capture_default_str();
  CLI::Option* root =
      command.add_option("--root", options.root, "The service's root, for its token");
  command.add_option("--token-file", options.token_file, "A copy of its token")->excludes(root);
  command.add_option("--tls-ca", options.authority, "The authority that signed its certificate");
  command.add_option("--key", options.key,
                     "A second submission with this key joins the first one's job");
  CLI::Option* out = command.add_option("--out", options.out, "Copy the results into this folder");
  command.add_flag("--detach", options.detach, "Print the job's number and return")->excludes(out);
  add_events(command, options.events);
}

void add_worker(CLI::App& app, int& status) {
  auto [command, options] = add_command<WorkerSettings>(
      app, status, "worker", "Run trials for a service on another machine",
      [](WorkerSettings settings) -> int {
        std::filesystem::create_directories(settings.cache);
        settings.cache = std::filesystem::canonical(settings.cache);
        work_for(settings);
      });
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  options.name = host.data();
  command.add_option("server", options.server, "The service's HOST:PORT, as given to its --caf")
      ->required();
  command.add_option("--cache", options.cache, "The folder for models and data that it fetches")
      ->required();
  command.add_option("--name", options.name, "What results call this machine")
      ->capture_default_str();
  add_machine(command, options.devices, options.tls);
}

int parse_and_run(int argc, char** argv) {
  CLI::App app("Measures how a trained network behaves when its weights are disturbed.", "jostle");
  app.set_version_flag("--version", kVersion);
  app.require_subcommand(1);
  int status = kDone;
  for (const auto add : {add_run, add_export, add_replay, add_merge, add_check, add_report,
                         add_inspect, add_serve, add_submit, add_worker})
    add(app, status);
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
