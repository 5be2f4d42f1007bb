// The recorder is the one writer of a result folder.
#pragma once

#include "actors/handles.h"
#include "results/store.h"
#include "study/schedule.h"

namespace jostle {

// Locks the folder if it holds results, and changes nothing.
struct OpenFolder {};

struct FolderContents {
  std::optional<RunRecord> record;
  std::vector<DeviceRecord> devices;
  uint64_t spans = 0;
};

// Tells the schedule of every stored row. The asker leaves it alone until the reply.
struct CatchUp {
  std::shared_ptr<Schedule> schedule;
};

struct BeginRun {
  RunRecord record;
  std::vector<DeviceRecord> devices;
};

struct AddRows {
  Rows rows;
  std::string device;  // the name of one that has been added
  std::string place;
};

// Writes summary.json, with `run` in it, and replies with the same.
struct CloseFolder {
  Json run;
};

struct Summary {
  Json json;
};

using Recorder = caf::typed_actor<
    caf::replies_to<OpenFolder>::with<FolderContents>, caf::replies_to<CatchUp>::with<caf::ok_atom>,
    caf::replies_to<BeginRun>::with<caf::ok_atom>,
    caf::replies_to<DeviceRecord>::with<caf::ok_atom>, caf::replies_to<AddRows>::with<caf::ok_atom>,
    caf::replies_to<CloseFolder>::with<Summary>>;

Recorder spawn_recorder(caf::actor_system& system, const std::filesystem::path& folder);

}  // namespace jostle

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::OpenFolder)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::FolderContents)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::CatchUp)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::BeginRun)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::DeviceRecord)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::AddRows)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::CloseFolder)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::Summary)
