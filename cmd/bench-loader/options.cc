#include "cmd/bench-loader/options.h"

#include <algorithm>

#include "lib/base/numbers.h"
#include "lib/base/suggest.h"
#include "lib/cli/shard.h"
#include "lib/formats/table/table_folder.h"
#include "lib/json/yaml.h"
#include "lib/loader/recognise.h"
#include "lib/text/chat/conversation.h"

namespace trainyard {
namespace {

constexpr int64_t kMaxWorkers = 1024;

absl::Status ResolveLists(LoaderOptions& o) {
  for (const std::string& list : o.activities) {
    for (const std::string_view name : Split(list, ',')) {
      if (std::ranges::count(kActivities, name) == 0)
        return UsageError("--profile-activities: ", NotOneOf(name, kActivities));
      o.bench.meter.activities.emplace_back(name);
    }
  }
  for (const std::string_view word :
       o.workers.empty() ? std::vector<std::string_view>() : Split(o.workers, ',')) {
    const int64_t count = ParseInt(Trim(word)).value_or(-1);
    if (count < 0 || count > kMaxWorkers)
      return UsageError("--workers: ", Quote(word), " is not a count from 0 to ", kMaxWorkers);
    o.bench.workers.push_back(count);
  }
  if (o.shard.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Shard shard, ParseShard(o.shard));
  o.bench.overrides.task = shard.index;
  o.bench.overrides.tasks = shard.count;
  return absl::OkStatus();
}

absl::Status ResolveOrder(LoaderOptions& o) {
  constexpr int64_t kMaxSteps = 1 << 20, kLastStep = int64_t{1} << 40;
  for (const std::string_view word :
       o.steps.empty() ? std::vector<std::string_view>() : Split(o.steps, ',')) {
    const std::vector<std::string_view> ends = Split(word, '-');
    const int64_t first = ParseInt(ends[0]).value_or(0), last = ParseInt(ends.back()).value_or(0);
    if (ends.size() > 2 || first < 1 || last < first || last - first >= kMaxSteps ||
        last > kLastStep)
      return UsageError("--step: ", Quote(word),
                        " is not a step from 1 on, or a range such as 91-100");
    std::vector<int64_t>& steps = o.bench.steps ? *o.bench.steps : o.bench.steps.emplace();
    for (int64_t step = first; step <= last; ++step) steps.push_back(step);
  }
  if (o.order != "trainer" && (o.bench.steps || o.bench.ranks || o.bench.accumulation))
    return UsageError("--step, --ranks and --accumulation need --order trainer");
  if (o.order == "trainer" && !o.shard.empty())
    return UsageError("--order trainer prints every rank's batches, so it takes no --shard");
  return absl::OkStatus();
}

absl::StatusOr<Json> TransformsOf(const std::optional<std::string>& text) {
  if (!text) return Json();
  const absl::StatusOr<std::vector<Json>> parsed = ParseYaml(*text, "--transforms");
  if (!parsed.ok()) return UsageError(StdView(parsed.status().message()));
  if (parsed->size() == 1 && parsed->front().is_array()) return parsed->front();
  return UsageError("--transforms takes a list, such as '[{name: resize, size: [224, 224]}]'");
}

}  // namespace

absl::Status LoaderOptions::Resolve(const Arguments& arguments) {
  RETURN_IF_ERROR(ResolveLists(*this));
  RETURN_IF_ERROR(ResolveOrder(*this));
  ASSIGN_OR_RETURN(const Json transform_list, TransformsOf(transforms));
  LoaderOverrides& overrides = bench.overrides;
  // One split of one folder cannot be meant for both.
  if (split && !overrides.validation_split && !data.empty() && data == validation_data)
    overrides.validation_split = kHeldOutSplit;
  overrides.quiet = Lower(logging) != "info" && Lower(logging) != "debug";
  overrides.strict = job.strict;
  overrides.replaces_data = !data.empty();
  overrides.fields = Json::Object({{"batch_size", batch_size},
                                   {"max_sequence_length", sequence_length},
                                   {"shuffle", shuffle ? Json(true) : Json()},
                                   {"shuffle_seed", seed},
                                   {"tokenizer", tokenizer},
                                   {"template", text_template},
                                   {"format", data_format},
                                   {"chat_template", chat_template},
                                   {"split", split},
                                   {"transforms", transform_list},
                                   {"images", no_images ? Json(false) : Json()},
                                   {"token_dtype", token_dtype}});
  std::erase_if(overrides.fields.mutable_members(),
                [](const Json::Member& field) { return field.second.is_null(); });

  if (!arguments.exec.empty()) {
    if (arguments.verb != "benchmark" || !data.empty() || bench.cold || !workers.empty()) {
      return UsageError("--exec is for the verb benchmark, without --data, --cold or --workers");
    }
    job.from_flags = Json::Object();
  }
  if (data.empty())
    return validation_data.empty() ? absl::OkStatus()
                                   : UsageError("--validation-data needs --data");
  for (const auto& [name, paths] : {std::pair("train", data), {"validation", validation_data}}) {
    if (paths.empty()) continue;
    Json loader = Json::Object({{"name", name},
                                {"data_processor", kRecognisingProcessor},
                                {"data_dir", Json::ListOf(paths)}});
    for (const auto& [key, value] : overrides.fields.members()) loader.Set(key, value);
    job.from_flags.Slot("data").Slot("loaders").Push(std::move(loader));
  }
  return absl::OkStatus();
}

Command BenchLoaderCommand(LoaderOptions& o) {
  BenchOptions& b = o.bench;
  const std::vector<std::string> timing = {"benchmark"}, reading = {"benchmark", "batches"};
  const std::vector<std::string_view> formats = Split(kRowFormats, ' ');
  Command command = {
      .name = "bench-loader",
      .summary = "time, check and describe a job's input data",
      .operands = "[FILE...]",
      .verbs = {{"benchmark", "time each loader, and say whether it would starve the job"},
                {"check", "read every sample, and name each fault"},
                {"batches", "print the batches"},
                {"list", "the data processors"},
                {"info", "what the processors NAME... are for"},
                {"describe", "the fields of processor NAME"}},
      .default_verb = "benchmark",
      .options = {{"data", "PATH",
                   "a file or folder of data in any format that we read; needs no job", &o.data},
                  {"validation-data", "PATH",
                   "a second data set, which check looks for in the first", &o.validation_data},
                  {"loader", "NAME", "only this loader of the job", &b.overrides.names},
                  {"batch-size",
                   "N",
                   "samples in a batch (default: the job's, else 8)",
                   &o.batch_size,
                   0,
                   {},
                   {},
                   1},
                  {"sequence-length",
                   "N",
                   "tokens in a sample (default: a row or document is one)",
                   &o.sequence_length,
                   0,
                   {},
                   {},
                   1},
                  {"shuffle", "", "shuffle the samples", &o.shuffle},
                  {"seed", "N",
                   "seed of the shuffle (default 0; for the Trainer the job's, else 42)", &o.seed},
                  {"tokenizer", "FILE", "tokenise text with this while loading", &o.tokenizer},
                  {"template", "TEXT", "a row's text from its fields: '{question} {answer}'",
                   &o.text_template},
                  {.name = "data-format",
                   .value_name = "NAME",
                   .help = "the layout of rows (default: their fields tell)",
                   .target = &o.data_format,
                   .choices = {formats.begin(), formats.end()}},
                  {"chat-template", "FILE",
                   "a Jinja template for conversations, in place of the model's", &o.chat_template},
                  {"split", "NAME",
                   "which files to read of a folder with several splits (default train)", &o.split},
                  {"validation-split", "NAME",
                   "the same for validation (default: the one that is held out)",
                   &b.overrides.validation_split},
                  {"transforms", "LIST",
                   "what is done to each image: '[{name: resize, size: [224, 224]}]'",
                   &o.transforms},
                  {"no-images", "", "read a table's text without its images", &o.no_images},
                  {"token-dtype",
                   "TYPE",
                   "type of the ids in a file with no header",
                   &o.token_dtype,
                   0,
                   {},
                   {"uint8", "uint16", "uint32", "int32", "int64"}},
                  {"logging",
                   "LEVEL",
                   "WARNING and above leave out notes (default INFO)",
                   &o.logging,
                   0,
                   {},
                   {"DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL", "debug", "info", "warning",
                    "error", "critical"}},
                  {"no-pager", "", "does nothing: there is no pager", &o.no_pager, 'P'},
                  {"num-epochs",
                   "N",
                   "epochs to read (default: one, for at most 30 seconds)",
                   &b.limits.epochs,
                   0,
                   reading,
                   {},
                   1},
                  {"steps-per-epoch",
                   "N",
                   "end each epoch after N batches",
                   &b.limits.steps_per_epoch,
                   0,
                   reading,
                   {},
                   1},
                  {"workers", "N[,N...]", "worker counts to try, in place of the loader's",
                   &o.workers, 0, reading},
                  {"shard", "I/N", "read share I, from 0, of N; auto/N asks Kubernetes or Slurm",
                   &o.shard, 0, reading},
                  {"max-seconds",
                   "S",
                   "stop each loader after this long",
                   &b.limits.seconds,
                   0,
                   timing,
                   {},
                   0},
                  {"cold", "", "first drop the data from the page cache", &b.cold, 0, timing},
                  {"step-seconds",
                   "S",
                   "time to compute on a batch (default: from the job's estimate)",
                   &b.step_seconds,
                   0,
                   timing,
                   {},
                   1e-12},
                  {"require-fed", "", "hold back a job that would starve, and exit 3",
                   &b.require_fed, 0, timing},
                  {"prefetch",
                   "N",
                   "batches that the program of --exec loads ahead (default 2)",
                   &b.prefetch_batches,
                   0,
                   timing,
                   {},
                   0,
                   1e6},
                  {"sampling-frequency",
                   "N",
                   "steps between sample points (default 100)",
                   &b.meter.sampling_frequency,
                   0,
                   timing,
                   {},
                   0},
                  {"profile-activities", "NAME...",
                   "sample memory_uss, memory_pss, memory_swap, io_read_chars", &o.activities, 0,
                   timing},
                  {"vocab-size",
                   "N",
                   "ids must be below this (default: the job's model's)",
                   &b.overrides.vocab_size,
                   0,
                   {"check"},
                   {},
                   1},
                  {"pad-id",
                   "N",
                   "the id that pads (default: from data_params.json or the mask)",
                   &b.overrides.pad_id,
                   0,
                   {"check"}},
                  {"max-findings",
                   "N",
                   "findings to print for each rule (default 1000)",
                   &b.max_findings,
                   0,
                   {"check"},
                   {},
                   0},
                  {"decode", "", "print text in place of ids", &b.decode, 0, {"batches"}},
                  {"order",
                   "NAME",
                   "whose order: the loader's (default), or that of transformers' Trainer",
                   &o.order,
                   0,
                   {"batches"},
                   {"loader", "trainer"}},
                  {"step",
                   "N[-M]",
                   "only this step of the Trainer, from 1 (default: findings on standard input)",
                   &o.steps,
                   0,
                   {"batches"}},
                  {"ranks",
                   "N",
                   "the Trainer's data-parallel processes (default: the job's, else 1)",
                   &b.ranks,
                   0,
                   {"batches"},
                   {},
                   1,
                   1 << 20},
                  {"accumulation",
                   "N",
                   "its batches in a step (default: the job's, else 1)",
                   &b.accumulation,
                   0,
                   {"batches"},
                   {},
                   1,
                   1 << 20}},
      .examples = {"bench-loader --data corpus/ --tokenizer tokenizer.json --sequence-length 2048",
                   "estimate job.yaml | bench-loader --require-fed --workers 1,2,4",
                   "bench-loader benchmark params.yaml --num_epochs 2 --steps_per_epoch 100",
                   "bench-loader check --data train.idx --vocab-size 50257",
                   "read-tensors check run/ | bench-loader batches job.yaml --order trainer",
                   "bench-loader --step-seconds 0.4 --exec -- python my_loader.py"},
      .exec_help = "time this program, which prints a line for each batch"};
  o.job.unread = {"eval", "debug"};
  AddJobOptions(command, o.job);
  return command;
}

std::vector<std::string> JoinActivityWords(int argc, char** argv) {
  std::vector<std::string> words;
  for (const std::string word : std::span(argv, argc)) {
    const bool continues =
        words.size() >= 2 &&
        ReplaceAll(words[words.size() - 2], "_", "-") == "--profile-activities" &&
        std::ranges::count(kActivities, word) > 0 && std::ranges::count(words, "--") == 0;
    if (continues) {
      words.back() += "," + word;
    } else {
      words.push_back(word);
    }
  }
  return words;
}

}  // namespace trainyard
