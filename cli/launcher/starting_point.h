#pragma once

#include <optional>
#include <string>

#include "actors/config/config.h"
#include "cli/process/stop_requests.h"

namespace sluice {

// What model.path or teacher.path leads to. The path may name a model, a PEFT adapter, a
// checkpoint's folder, or a trial with an optional ":best", ":last" or ":STEP".
//
// Anything but a model is turned into one under the folder `kept`, which is in the new trial, since
// the source may be trained on or removed. Later launches use that folder as it is.
class StartingPoint {
 public:
  // With `keeps_adapter`, an adapter stays apart from its model, to be trained further. Throws
  // UserError, whose text begins with `key`.
  StartingPoint(Config config, std::string key, std::string path, fs::path kept, bool keeps_adapter,
                StopRequests& stop);

  // Call this with the downloaded folder of a hub id. Returns whether that was an adapter, in which
  // case model() has changed.
  bool resolve_download(const fs::path& folder);

  [[nodiscard]] std::string model() const;                // Returns a model's folder or hub id.
  [[nodiscard]] std::optional<fs::path> adapter() const;  // Returns the folder of a kept adapter.
  [[nodiscard]] std::string origin() const;  // Says where a kept model came from, for people.
  [[nodiscard]] std::string exact_path()
      const;  // Returns the path with a trial's step as a number.

 private:
  struct TrialStep {
    fs::path trial;
    std::string step;
    std::string name;  // The path as it was given, without the step. A checkpoint's has none.
  };
  struct Origin {
    std::string description;
    std::string exact_path;
  };
  friend fs::path config_folder_of(const Config& config, const std::string& path,
                                   StopRequests& stop);

  static std::optional<TrialStep> trial_named_by(const std::string& path);
  void keep(const std::function<Origin(const fs::path&)>& fill);
  void check_kept() const;
  [[nodiscard]] Origin keep_trial(const TrialStep& source, const fs::path& target) const;
  void keep_adapter(const fs::path& adapter, const std::string& base, const fs::path& target) const;

  Config config_;
  std::string key_;
  std::string path_;
  fs::path kept_;
  bool keeps_adapter_;
  StopRequests& stop_;
};

// Returns a folder that has the config.json and the tokenizer of what `path` names. No weights are
// copied or downloaded.
fs::path config_folder_of(const Config& config, const std::string& path, StopRequests& stop);

}  // namespace sluice
