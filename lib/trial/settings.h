#pragma once

// The hyperparameters that runs saved. Nested keys are joined by dots, and secrets are hidden.

#include <map>

#include "lib/trial/target.h"

namespace trainyard {

struct RunSettings {
  const Target* target;
  std::string run;
  std::map<std::string, Json> values;
};

// Of one target.
class SettingsReader {
 public:
  // Adds what the trackers hold, and what the pages of the event logs have now.
  absl::Status Take(const Sources& sources);
  // Over those of the target's training_args.bin, hparams.yaml and model configs.
  std::vector<RunSettings> Finish(FileSystem& files, Diagnostics& diagnostics,
                                  const Target& target) const;

 private:
  std::map<std::string, std::map<std::string, Json>> by_run_;
};

// Of several runs, the names whose values are not the same in all; of one, all its names.
std::set<std::string> NamesToShow(const std::vector<RunSettings>& runs);

}  // namespace trainyard
