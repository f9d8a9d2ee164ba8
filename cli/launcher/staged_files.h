#pragma once

#include <functional>
#include <string>

#include "actors/config/config.h"
#include "actors/config/inputs.h"
#include "actors/protocol/endpoint_protocol.h"
#include "trial/folder.h"

// Lists in `join_info` the staged files, which a host that joins a trial must fetch: the settings,
// the model's config and tokenizer, the data, and the Python files beside the reward. Weights come
// from the learner instead.
namespace sluice {

void list_staged_files(const Config& config, const Inputs& inputs, const TrialFolder& folder,
                       JoinInfo& join_info);

struct StagedTrial {
  Config config;
  HostFacts host;
};

// Fills `folder` with the files that this host's actors start from. `fetch` takes a file's name as
// `join_info` lists it. The user's files are not copied if this host shares them with the launcher.
StagedTrial stage_files(const JoinInfo& join_info,
                        const std::function<Frame(const std::string&)>& fetch, HostFacts host,
                        const TrialFolder& folder);

}  // namespace sluice
