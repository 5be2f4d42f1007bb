// What a job and a worker on another machine say to each other. Bodies are MessagePack, which keeps
// NaN and Inf, as CAF 0.17's own encoding does not.
#pragma once

#include <caf/atom.hpp>

#include "results/store.h"

namespace jostle {

// To the worker, with the job's actor: an Enlistment. The reply lists its Teams.
using EnlistAtom = caf::atom_constant<caf::atom("enlist")>;
// To the worker, with the job's actor: a RemoteSpan. The reply holds its rows.
using TrialsAtom = caf::atom_constant<caf::atom("trials")>;
// To the job, with a file's hash and an offset. The reply holds some bytes, and none at the end.
using ReadAtom = caf::atom_constant<caf::atom("read")>;

// A worker's evaluators on one device.
struct Team {
  DeviceRecord device;
  std::string place;
  size_t evaluators;
};

struct RemoteSpan {
  size_t team;
  size_t evaluator;
  TrialSpan span;
};

struct Enlistment {
  Json record;
  Json document;  // a Bundle's
  std::vector<std::string> files;
  bool decoded;  // its data were images
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrialSpan, point, first, count)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Fault, target, index, bit, before, after)

inline void to_json(nlohmann::json& json, const TrialRow& row) {
  json = {row.point, row.trial, row.scores, row.class_hits,
          row.fault ? nlohmann::json(*row.fault) : nlohmann::json()};
}

inline void from_json(const nlohmann::json& json, TrialRow& row) {
  row = {json.at(0), json.at(1), json.at(2), json.at(3)};
  if (!json.at(4).is_null()) row.fault = json[4].get<Fault>();
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceRecord, name, baselines)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Team, device, place, evaluators)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RemoteSpan, team, evaluator, span)

// As text, since the order of a study's keys is part of its meaning.
inline void to_json(nlohmann::json& json, const Enlistment& enlistment) {
  json = {json_text(enlistment.record), json_text(enlistment.document), enlistment.files,
          enlistment.decoded};
}

inline void from_json(const nlohmann::json& json, Enlistment& enlistment) {
  enlistment = {Json::parse(json.at(0).get<std::string>()),
                Json::parse(json.at(1).get<std::string>()), json.at(2), json.at(3)};
}

inline std::string packed(const nlohmann::json& body) {
  std::string bytes;
  nlohmann::json::to_msgpack(body, bytes);
  return bytes;
}

template <class Body>
Body unpacked(const std::string& bytes) {
  return nlohmann::json::from_msgpack(bytes).get<Body>();
}

}  // namespace jostle
