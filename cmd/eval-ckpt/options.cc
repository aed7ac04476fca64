#include "cmd/eval-ckpt/options.h"

#include <algorithm>

#include "lib/cli/job_input.h"
#include "lib/cli/shard.h"
#include "lib/io/subprocess.h"
#include "lib/json/parse.h"

namespace trainyard {
namespace {

Option Bounded(Option option, double min, double max = 1e9) {
  option.min = min;
  option.max = max;
  return option;
}

Option OneOf(Option option, std::vector<std::string> choices) {
  option.choices = std::move(choices);
  return option;
}

absl::Status ChooseServer(const EvalOptions& options, const Arguments& arguments,
                          EvalRequest& request) {
  const auto has = [&](std::string_view name) {
    return std::ranges::count(arguments.given, name) > 0;
  };
  ServerOptions& server = request.server;
  if (server.url.empty() && !options.serve) {
    if (has("server")) return UsageError("--server needs a URL");
    return server.models.empty() ? absl::OkStatus()
                                 : UsageError("--served-model needs --server or --serve");
  }
  for (const char* name :
       {"precision", "restore-dtype", "assignment-map", "fallback-to-scratch", "stored"}) {
    if (has(name)) return UsageError("--", name, " does not apply to a server");
  }
  if (!server.url.empty()) {
    if (!request.exec.empty()) return UsageError("--server takes the place of --serve and --exec");
    if (arguments.operands.size() > 1 || request.watch || request.mode == "all" ||
        request.mode == "latest" || has("shard"))
      return UsageError(
          "--server cannot change its checkpoint; to go through several, use --serve");
    request.backend = &kRunningServer;
    if (!arguments.operands.empty()) server.folder = arguments.operands[0];
    request.paths = {server.folder};
    return absl::OkStatus();
  }
  const auto has_port = [](const std::string& word) {
    return word.find("{port}") != std::string::npos;
  };
  if (std::ranges::none_of(request.exec, has_port) ||
      SubstituteItem(request.exec, "") == request.exec)
    return UsageError("--serve: the command needs {} for the checkpoint, and {port}");
  if (server.models.size() > 1) return UsageError("--serve takes one --served-model");
  request.backend = &kOwnServer;
  return absl::OkStatus();
}

absl::Status AskForViews(const EvalOptions& options, EvalRequest& request) {
  const ViewOptions& views = options.views;
  const bool has_tasks = request.backend != &kAnotherProgram;
  if (!has_tasks && (views.wrong || views.changed || !views.by.empty() || options.race))
    return UsageError("--exec gives no examples, which --wrong, --changed, --by and --race need");
  if (!options.stored.empty() &&
      (!has_tasks || request.watch || options.race || !request.output_folder.empty()))
    return UsageError(
        "--stored evaluates nothing, and takes no --exec, --watch, --race or --output-dir");
  request.with_examples = views.needs_examples();
  request.needs_tallies = views.needs_tallies() || options.race;
  request.wants_tallies = request.needs_tallies || !options.best.empty();
  request.wanted_metric = Goal::Parse(options.best).metric;
  request.fields = views.by;
  request.baseline = views.baseline;
  if (!options.race) return absl::OkStatus();
  if (options.best.empty()) return UsageError("--race needs --best METRIC");
  if (request.watch || !options.shard.empty())
    return UsageError("--race needs all the checkpoints at once, and takes no --watch or --shard");
  request.race = options.best;
  if (request.mode.empty()) request.mode = "all";
  return absl::OkStatus();
}

}  // namespace

Command EvalCommand(EvalOptions& options) {
  EvalRequest& request = options.request;
  Command command =
      {.name = "eval-ckpt",
       .summary = "run a model over tasks, for each checkpoint",
       .operands = "[PATH...]",
       .options =
           {{"task", "FILE", "a task or mixture, as a file or a name; repeatable", &request.tasks},
            {"task-path", "DIR", "where to look for tasks by name; repeatable",
             &request.task_options.search_path},
            {"split", "NAME",
             "fills {split} in a task's data, or picks it in a folder (default test)",
             &request.task_options.split},
            {"data", "FILE", "the examples; with this, no task file is needed", &options.data},
            OneOf({"type", "TYPE", "the kind of task", &options.type},
                  {"generate", "score", "choice", "perplexity"}),
            {"input", "TEMPLATE", "the model's input (default {inputs})", &options.input},
            {"target", "TEMPLATE", "the right answer (default {targets})", &options.target},
            {"metrics", "A,B", "what to measure, such as accuracy, bleu or loss", &options.metrics},
            Bounded({"num-examples", "N", "use only each task's first N examples",
                     &options.num_examples},
                    1),
            Bounded({"num-fewshot", "N", "put N worked examples before each input",
                     &options.num_fewshot},
                    0, 1000),
            Bounded({"max-input-tokens", "N", "cut longer inputs", &options.max_input_tokens}, 2,
                    1 << 20),
            Bounded({"max-new-tokens", "N", "generate at most this many (default 256)",
                     &options.max_new_tokens},
                    1, 1 << 20),
            Bounded({"beams", "N", "use T5X's beam search (default: greedy)", &options.beams}, 1,
                    256),
            Bounded({"temperature", "T", "sample, dividing the logits by T", &options.temperature},
                    0, 1000),
            Bounded({"top-k", "K", "sample among the K likeliest tokens", &options.top_k}, 1),
            Bounded(
                {"top-p", "P", "sample among the likeliest tokens that make up P", &options.top_p},
                1e-9, 1),
            {"seed", "N", "the seed for sampling and for --race (default 0)", &options.seed},
            {"chat", "", "put each input through the model's chat template", &options.chat},
            {"training-eval", "", "also give T5X's training-style metrics", &options.training_eval},
            {"examples", "", "print each example before its task's metrics",
             &options.views.all_examples},
            {"wrong", "", "print the examples whose answers are wrong", &options.views.wrong},
            {"changed", "", "print the examples whose answers differ from the last checkpoint's",
             &options.views.changed},
            {"by", "FIELD", "also give the metrics for each value of this field; repeatable",
             &options.views.by},
            {"compare", "", "test each checkpoint against the one before it",
             &options.views.compare},
            {"baseline", "PATH", "test each against this one instead", &options.views.baseline},
            {"stored", "DIR", "show the results in this output folder, and evaluate nothing",
             &options.stored},
            {"best", "METRIC", "end with the best checkpoint; add :min or :max to say which way",
             &options.best},
            {"race", "", "find the best with less work, by dropping those that are surely worse",
             &options.race},
            OneOf({"mode", "MODE", "which of a run's checkpoints", &request.mode},
                  {"specific", "latest", "all"}),
            {"output-dir", "DIR", "keep results here, with T5X's files, and make none twice",
             &request.output_folder},
            {"watch", "", "follow a live run until it ends", &request.watch},
            Bounded(
                {"idle-timeout", "SECONDS", "stop watching after this long with no new checkpoint",
                 &request.idle_timeout_seconds},
                0),
            {"shard", "I/N", "take share I, from 0, of N; auto/N asks Kubernetes or Slurm",
             &options.shard},
            {"job", "JSON", "a job record, whose settings fill in what the options leave open",
             &options.job},
            {"name", "NAME", "the task's name under --exec (default: the program's)",
             &request.exec_name},
            {"server", "URL", "let this server do the arithmetic; the URL ends in /v1",
             &request.server.url},
            {"served-model", "NAME", "which of the server's models; repeatable",
             &request.server.models},
            Bounded(
                {"serve-timeout", "SECONDS", "how long --serve waits for a server (default 1800)",
                 &request.server.timeout_seconds},
                0),
            {.name = "serve",
             .help = "last, before -- CMD ARG...: start a server of the checkpoint {} on {port}",
             .target = &options.serve,
             .takes_command = true},
            {"tokenizer", "FILE", "a vocabulary that is kept elsewhere", &request.tokenizer},
            Bounded({"extra-ids", "N", "add N sentinel pieces to a SentencePiece model",
                     &request.extra_ids},
                    0, 1 << 16),
            {"chat-template", "FILE", "a Jinja template for chat tasks, in place of the model's",
             &request.chat_template},
            {"base-model", "PATH", "the model that an adapter, or shards with no config, belong to",
             &request.open.base_model},
            {"fetch", "", "get a model, or a task's data set, from the hub if it is not here",
             &request.open.fetch},
            OneOf({"restore-dtype", "DTYPE", "round the weights as they are read",
                   &request.restore_dtype},
                  {"float32", "bfloat16", "float16"}),
            {"assignment-map", "JSON", "rename weights: [[PATTERN, REPLACEMENT or null], ...]",
             &options.assignment_map},
            {"fallback-to-scratch", "", "give missing weights random initial values",
             &request.fallback_to_scratch},
            {"fallback-init-rng", "N", "the seed for those", &request.fallback_seed},
            OneOf({"precision", "NAME", "the arithmetic of the layers (default float32)",
                   &request.precision},
                  {"float32", "bf16", "int8"}),
            Bounded({"batch-size", "N", "at most N examples at once; results do not change",
                     &request.batch_size},
                    1)},
       .examples =
           {"eval-ckpt --task wmt.yaml models/t5-small",
            "eval-ckpt --data dev.jsonl --metrics accuracy,loss runs/a/checkpoint-500",
            "eval-ckpt --mode all --watch --task wmt.yaml --output-dir evals --best bleu runs/a",
            "eval-ckpt --task wmt.yaml --baseline models/t5-small --by domain runs/a runs/b",
            "eval-ckpt --task t.yaml run --serve -- llama-server -m {}/model.gguf --port {port}",
            "eval-ckpt --mode all --output-dir evals runs/a --exec -- python gpu_eval.py {}"},
       .exec_help =
           "let CMD evaluate the checkpoint {}; it prints, last, a JSON object of metrics"};
  AddGinOptions(command, options.gin);
  command.options.push_back(
      {"fdl_config", "NAME", "refused: a Fiddle config is Python", &options.fiddle});
  return command;
}

absl::StatusOr<EvalRequest> RequestOfOptions(const EvalOptions& options,
                                             const Arguments& arguments) {
  EvalRequest request = options.request;
  request.task_options.fetch = request.open.fetch;
  request.exec = arguments.exec;
  if (!request.exec.empty() && !options.serve) {
    if (!request.tasks.empty()) return UsageError("--exec takes the place of --task");
    request.backend = &kAnotherProgram;
  }
  RETURN_IF_ERROR(ChooseServer(options, arguments, request));
  RETURN_IF_ERROR(AskForViews(options, request));
  if (!options.fiddle.empty()) {
    return UsageError(
        "a Fiddle config is Python, and is not run. The checkpoint's shapes give the model: name "
        "it, with --task and --tokenizer");
  }
  if (request.idle_timeout_seconds && !request.watch)
    return UsageError("--idle-timeout needs --watch");
  if (request.watch && request.mode == "specific")
    return UsageError("--watch needs --mode all or latest");
  if (!options.shard.empty()) {
    ASSIGN_OR_RETURN(request.shard, ParseShard(options.shard));
  }
  if (!options.assignment_map.empty()) {
    const Json pairs = ParseJson(options.assignment_map, "").value_or(Json());
    const auto rules = ParseAssignmentMap(pairs);
    if (!pairs.is_array() || !rules.ok())
      return UsageError("--assignment-map takes [[PATTERN, REPLACEMENT or null], ...]");
    request.open.restore.assignment_map = *rules;
  }
  const Json::Members keys = {{"data", options.data},
                              {"type", options.type},
                              {"input", options.input},
                              {"target", options.target},
                              {"metrics", options.metrics},
                              {"num_examples", options.num_examples},
                              {"num_fewshot", options.num_fewshot},
                              {"max_input_tokens", options.max_input_tokens},
                              {"max_new_tokens", options.max_new_tokens},
                              {"beams", options.beams},
                              {"temperature", options.temperature},
                              {"top_k", options.top_k},
                              {"top_p", options.top_p},
                              {"seed", options.seed},
                              {"chat", options.chat ? Json(true) : Json()},
                              {"training_eval", options.training_eval ? Json(true) : Json()}};
  for (const auto& [key, value] : keys) {
    if (!value.is_null()) request.task_options.overrides.Set(key, value);
  }
  return request;
}

absl::StatusOr<std::vector<Job>> JobsOfOptions(FileSystem& files, const EvalOptions& options) {
  std::vector<Job> jobs;
  if (!options.job.empty()) {
    Job& job = jobs.emplace_back(Job{ParseJson(options.job, "").value_or(Json()), "--job"});
    if (!job.record.is_object()) return UsageError("--job takes a job record, as JSON");
    Warnings unused;
    RETURN_IF_ERROR(CompleteJob(job, "job", unused));
  }
  if (!options.gin.empty()) {
    ASSIGN_OR_RETURN(jobs.emplace_back(), LoadGinJob(files, options.gin));
  }
  return jobs;
}

}  // namespace trainyard
