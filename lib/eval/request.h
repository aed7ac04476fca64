#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/base/shard.h"
#include "lib/eval/task.h"
#include "lib/job/job.h"
#include "lib/model/model_files.h"

namespace trainyard {

struct BackendKind;  // In backends/backend.h.
extern const BackendKind kForwardPass;
// Runs `exec`, with its "{}" replaced by the checkpoint. The last thing that it prints is a JSON
// object of metric names and numbers; what it prints before that is dropped.
extern const BackendKind kAnotherProgram;
// Our tasks on the server at `server.url`, and on one that `exec` starts for each checkpoint.
extern const BackendKind kRunningServer, kOwnServer;

struct ServerOptions {
  std::string url;
  std::vector<std::string> models;  // By their names there.
  std::string folder;               // With a running server's config and tokenizer.
  double timeout_seconds = 1800;    // For one of our own to be ready.
};

// What to evaluate, and how. An empty text means that nothing has said.
struct EvalRequest {
  std::vector<std::string> paths;
  std::string upcoming;  // The path of the next request, if it is known, to read ahead.
  std::string job;       // Its name, if a job asked.
  std::string mode;      // "specific", "latest" or "all".
  std::string output_folder;
  std::vector<std::string> tasks;  // Files or names.
  TaskOptions task_options = {.split = ""};

  OpenOptions open;
  std::string tokenizer, chat_template;
  Json chat_template_kwargs;
  Json sample_settings;  // How the job's trainer labels rows, if it is one that we follow.
  bool tokenizer_is_from_gin = false;
  std::optional<int64_t> extra_ids;
  std::string precision = "float32", restore_dtype;
  std::optional<int64_t> batch_size;
  bool fallback_to_scratch = false;
  std::optional<int64_t> fallback_seed;
  std::string gin;  // The resolved gin config, if the request came from one.

  const BackendKind* backend = &kForwardPass;
  std::vector<std::string> exec;  // Another evaluator, in place of tasks; or a server.
  std::string exec_name;
  ServerOptions server;

  bool watch = false;
  std::optional<double> idle_timeout_seconds;
  Shard shard;
  bool with_examples = false;
  // Whether results should come with their tallies, if they have any; and whether a stored one that
  // has none is made again for that.
  bool wants_tallies = false, needs_tallies = false;
  std::vector<std::string> fields;  // The data must have these.
  std::string wanted_metric;        // Some task must report it.
  std::string baseline;             // A checkpoint to evaluate as well, for comparison.
  bool is_baseline = false;
  std::string race;  // The goal, as Goal::Parse takes it, if checkpoints are to race.

  LoadOptions load_options() const;
};

// A checkpoint that a request means.
struct Pick {
  std::string path, run;
  std::optional<int64_t> step;
  bool is_of_all = false;  // Whether all of the run's steps were asked for.
  bool is_path = true;     // Otherwise `path` is a model's name on a server.
};

// Fills in from a complete job what the command line left open.
absl::Status ApplyJob(const Job& job, EvalRequest& request);

// From a list of [pattern, replacement or null] pairs.
absl::StatusOr<std::vector<RestoreOptions::Rule>> ParseAssignmentMap(const Json& pairs);

}  // namespace trainyard
