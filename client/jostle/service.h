// The actor interface of `jostle serve`. It needs CAF and nothing else. docs/service.md describes
// it.
#pragma once

#include <bit>
#include <caf/actor_system_config.hpp>
#include <caf/atom.hpp>
#include <caf/typed_actor.hpp>
#include <cstdint>
#include <string>
#include <vector>

namespace jostle::api {

// A failed request gives a caf::error of this category, with its message as the context's one
// string.
inline constexpr caf::atom_value kErrorCategory = caf::atom("jostle");
enum class ErrorCode : uint8_t { kFailed = 1, kBadInput, kNotFound, kConflict, kBusy };

#define JOSTLE_FIELDS(Type, ...)                                                     \
  template <class Inspector>                                                         \
  friend typename Inspector::result_type inspect(Inspector& inspector, Type& self) { \
    return self.fields(inspector);                                                   \
  }                                                                                  \
  template <class Inspector>                                                         \
  typename Inspector::result_type fields(Inspector& inspector) {                     \
    return inspector(__VA_ARGS__);                                                   \
  }

struct Submit {
  std::string study;     // TOML or JSON, with paths that start at the service's root
  std::string key;       // if not empty, a second submission with it gives the first one's job
  bool outputs = false;  // keep each trial's output for TakeOutputs
  JOSTLE_FIELDS(Submit, study, key, outputs)
};

struct JobStatus {
  uint64_t id = 0;
  std::string state;  // queued, running, and then one of done, cancelled, refused or failed
  uint64_t done = 0;
  uint64_t total = 0;
  double trials_per_second = 0;
  std::string error;
  JOSTLE_FIELDS(JobStatus, id, state, done, total, trials_per_second, error)

  bool has_ended() const { return state != "queued" && state != "running"; }
};

struct GetStatus {
  uint64_t job = 0;
  JOSTLE_FIELDS(GetStatus, job)
};

struct Cancel {
  uint64_t job = 0;
  JOSTLE_FIELDS(Cancel, job)
};

struct List {
  uint64_t after = 0;  // a job's id
  JOSTLE_FIELDS(List, after)
};

struct JobList {
  std::vector<JobStatus> jobs;  // at most 1,000, in order
  JOSTLE_FIELDS(JobList, jobs)
};

// Is answered once there is something past the cursor, or the job has ended, or two seconds are
// over.
struct Watch {
  uint64_t job = 0;
  uint64_t cursor = 0;  // from the last Update
  bool scores = false;
  JOSTLE_FIELDS(Watch, job, cursor, scores)
};

struct TrialScores {
  uint32_t point = 0;
  uint32_t trial = 0;
  std::vector<uint64_t> bits;  // of doubles, since CAF 0.17 cannot send NaN or Inf as such
  JOSTLE_FIELDS(TrialScores, point, trial, bits)

  double score(size_t metric) const { return std::bit_cast<double>(bits.at(metric)); }
};

struct Update {
  JobStatus status;
  uint64_t cursor = 0;
  bool last = false;  // the job has ended, and nothing lies past the cursor
  std::vector<std::string> metrics;
  std::vector<TrialScores> rows;
  JOSTLE_FIELDS(Update, status, cursor, last, metrics, rows)
};

struct Fetch {
  uint64_t job = 0;
  std::string name;  // summary.json, results.csv, report.html or results.sqlite
  uint64_t offset = 0;
  JOSTLE_FIELDS(Fetch, job, name, offset)
};

struct FilePart {
  std::string bytes;
  uint64_t size = 0;  // of the whole file
  JOSTLE_FIELDS(FilePart, bytes, size)
};

// Row-major and little-endian.
struct Tensor {
  std::string name;
  std::string dtype;  // as safetensors names it: F32, F16, I64 and so on
  std::vector<int64_t> shape;
  std::string bytes;
  JOSTLE_FIELDS(Tensor, name, dtype, shape, bytes)
};

// Gives up the outputs before the cursor, and asks for those from it on.
struct TakeOutputs {
  uint64_t job = 0;
  uint64_t cursor = 0;
  JOSTLE_FIELDS(TakeOutputs, job, cursor)
};

struct Outputs {
  std::vector<Tensor> tensors;  // named "point.trial"
  uint64_t cursor = 0;
  bool last = false;
  JOSTLE_FIELDS(Outputs, tensors, cursor, last)
};

// Runs the inputs through one trial of a job, or else through a model as it is. Each tensor named
// "mask." and a parameter's name then multiplies that parameter.
struct Evaluate {
  uint64_t job = 0;
  uint32_t point = 0;
  uint32_t trial = 0;
  std::string model;
  std::vector<Tensor> tensors;
  JOSTLE_FIELDS(Evaluate, job, point, trial, model, tensors)
};

using JoinAtom = caf::atom_constant<caf::atom("join")>;  // for `jostle worker`

using Service = caf::typed_actor<
    caf::replies_to<Submit>::with<JobStatus>, caf::replies_to<GetStatus>::with<JobStatus>,
    caf::replies_to<Cancel>::with<JobStatus>, caf::replies_to<List>::with<JobList>,
    caf::replies_to<Watch>::with<Update>, caf::replies_to<Fetch>::with<FilePart>,
    caf::replies_to<TakeOutputs>::with<Outputs>, caf::replies_to<Evaluate>::with<Tensor>,
    caf::replies_to<JoinAtom, caf::actor, std::string>::with<bool>>;

// Call this before making the actor system.
inline void add_message_types(caf::actor_system_config& config) {
  config.add_message_type<Submit>("jostle::Submit")
      .add_message_type<JobStatus>("jostle::JobStatus")
      .add_message_type<GetStatus>("jostle::GetStatus")
      .add_message_type<Cancel>("jostle::Cancel")
      .add_message_type<List>("jostle::List")
      .add_message_type<JobList>("jostle::JobList")
      .add_message_type<Watch>("jostle::Watch")
      .add_message_type<Update>("jostle::Update")
      .add_message_type<Fetch>("jostle::Fetch")
      .add_message_type<FilePart>("jostle::FilePart")
      .add_message_type<Tensor>("jostle::Tensor")
      .add_message_type<TakeOutputs>("jostle::TakeOutputs")
      .add_message_type<Outputs>("jostle::Outputs")
      .add_message_type<Evaluate>("jostle::Evaluate");
}

#undef JOSTLE_FIELDS

}  // namespace jostle::api
