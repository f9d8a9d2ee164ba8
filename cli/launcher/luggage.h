#pragma once

#include <functional>
#include <string>

#include "actors/config/config.h"
#include "actors/protocol/door_protocol.h"
#include "actors/config/inputs.h"
#include "trial/folder.h"

// The files that a host needs of a trial: settings, the model's config and tokenizer, the data, and
// the Python files beside the reward. Weights come from the learner.
namespace sluice {

void list_luggage(const Config& config, const Inputs& inputs, const TrialFolder& folder,
                  Welcome& welcome);

struct Unpacked {
  Config config;
  HostFacts host;
};

// Makes `folder` one that actors on this host can start from. `fetch` takes a file's name in
// `welcome`. The user's files are not copied if this host shares them with the launcher.
Unpacked unpack_luggage(const Welcome& welcome,
                        const std::function<Frame(const std::string&)>& fetch, HostFacts host,
                        const TrialFolder& folder);

}  // namespace sluice
