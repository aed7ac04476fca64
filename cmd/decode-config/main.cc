#include <fcntl.h>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/escaping.h"

#include "lib/cli/job_input.h"
#include "lib/cli/run_command.h"
#include "lib/io/descriptor.h"
#include "lib/io/path.h"
#include "lib/io/privacy.h"
#include "lib/io/store/all_files.h"
#include "lib/job/job_secrets.h"
#include "lib/json/write.h"
#include "lib/launch/elasticdl/flags.h"
#include "lib/trainers/dialect.h"

namespace trainyard {
namespace {

struct DecodeOptions {
  JobOptions jobs;
  std::string emit = "job";
  std::string split_folder;
  bool encode = false;
};

Json ShownSettings(const Json& job) {
  Json settings = Json::Object({{"name", job["name"]}});
  for (const Section* section : SettingSections()) {
    for (const auto& [key, value] : job[section->name].members())
      settings.Set(Cat(section->name, ".", key), TextOr(value, ToJsonText(value)));
  }
  return settings;
}

// The first job in full, and of each later one what differs from it.
class JobTable {
 public:
  Json operator()(const Json& job) {
    if (job["kind"] == "file") return Json::Object({{"name", job["name"]}, {"path", job["path"]}});
    const Json settings = ShownSettings(job);
    Json rows = Json::List();
    const auto add = [&](const std::string& key, const Json& value) {
      rows.Push(Json::Object({{"setting", key}, {"value", value}}));
    };
    if (!first_.is_null()) {
      add("", "");
      add("name", Cat(TextOr(job["name"]), ", as ", TextOr(first_["name"]), " but for:"));
    }
    for (const auto& [key, value] : settings.members()) {
      if (first_.is_null() || (key != "name" && first_[key] != value)) add(key, value);
    }
    for (const auto& [key, value] : first_.members()) {
      if (settings[key].is_null()) add(key, "(not set)");
    }
    if (first_.is_null()) first_ = settings;
    return rows;
  }

 private:
  Json first_;
};

class JobWriter {
 public:
  JobWriter(Context& context, const DecodeOptions& options)
      : context_(context), options_(options) {}

  absl::Status Write(const Job& job) {
    const bool as_source = options_.emit == "source";
    if (!as_source && !options_.encode && options_.split_folder.empty())
      return context_.out().Write(job.record);
    ASSIGN_OR_RETURN(const Json value, as_source ? ConfigToWrite(job) : job.record);
    std::string text =
        as_source && !options_.encode ? SourceText(job, value) : ToJsonText(value) + "\n";
    if (options_.encode) text = absl::Base64Escape(text) + "\n";
    const std::string_view extension = options_.encode ? ".b64"
                                       : as_source     ? SourceExtension(job)
                                                       : ".json";
    if (!options_.split_folder.empty()) return WriteFile(job, extension, text);
    const bool follows = std::exchange(wrote_any_, true);
    if (follows && extension == ".gin")
      return InvalidError(job.place(), ": gin configs cannot share a stream; use --split");
    return context_.out().WriteText(follows && extension == ".yaml" ? "---\n" + text : text);
  }

 private:
  // A config that is written to a file keeps its secrets. One that is printed does without them.
  absl::StatusOr<Json> ConfigToWrite(const Job& job) {
    ASSIGN_OR_RETURN(Json config, SourceConfig(job));
    const bool to_file = !context_.out().file().empty() || !options_.split_folder.empty();
    if (to_file && RevealSecrets(config, job.secrets)) NoteSecretOutput();
    const std::vector<std::string> left = HiddenNames(ToJsonText(config));
    if (left.empty()) return config;
    if (FileSystem& files = context_.files();
        to_file && files.Canonical(context_.out().file()) == files.Canonical(job[kSource.file]) &&
        job.Has(kSource.file)) {
      return InvalidError(job.place(), ": writing over ", job[kSource.file],
                          " would lose the value of ", Join(left, " and "),
                          ", which a job record does not carry; write another file");
    }
    if (job.Has(kSource.config)) DropHiddenSettings(config);
    const std::string message =
        Cat(job.place(), ": the config lacks the value of ", Join(left, " and "), ", since ",
            job.secrets.Find(left[0]) != nullptr
                ? "a secret is never printed; write it with -o or --split"
                : "a job record does not carry it; give it with --set, or to the trainer as a "
                  "variable");
    if (options_.jobs.strict) return InvalidError(message);
    context_.Warn(message);
    return config;
  }

  // A file that would not change is left alone, so that Make does not redo what follows from it.
  absl::Status WriteFile(const Job& job, std::string_view extension, const std::string& text) {
    const std::string name = Cat(job.name(), extension);
    if (!IsPlainFileName(name)) {
      return InvalidError(job.place(), ": the name ", Quote(job.name()), " cannot name a file");
    }
    if (!names_.insert(name).second)
      return InvalidError(job.place(), ": an earlier job has the name ", Quote(job.name()));
    const std::string path = JoinPath(options_.split_folder, name);
    context_.files().KeepInput(job[kSource.file]);  // It may have come through a pipe.
    RETURN_IF_ERROR(context_.files().PutIfChanged(path, text));
    if (OutputHoldsSecret()) RestrictToInputs(Descriptor(open(path.c_str(), O_RDONLY)).number());
    return context_.out().Write(
        Json::Object({{"kind", "file"}, {"name", job.name()}, {"path", path}}));
  }

  Context& context_;
  const DecodeOptions& options_;
  bool wrote_any_ = false;
  absl::flat_hash_set<std::string> names_;
};

absl::Status Decode(Context& context, DecodeOptions& options) {
  const std::vector<std::string>& after = context.arguments().after_dashes;
  if (!after.empty() && IsElasticDlCommand(after[0])) options.jobs.elasticdl = after;
  JobWriter writer(context, options);
  return ForEachJob(context, options.jobs, [&](Job& job) { return writer.Write(job); });
}

}  // namespace
}  // namespace trainyard

int main(int argc, char** argv) {
  using namespace trainyard;
  DecodeOptions options;
  Command command = {
      .name = "decode-config",
      .summary = "turn any training config into job records, or back",
      .operands = "[FILE...] | -- train|evaluate|predict ELASTICDL_FLAG...",
      .options = {{"sweep", "KEY=A,B,...", "make a job for each combination of values",
                   &options.jobs.sweeps},
                  {"emit",
                   "WHAT",
                   "the record, or the trainer's own config",
                   &options.emit,
                   0,
                   {},
                   {"job", "source"}},
                  {"split", "DIR", "write a file for each job", &options.split_folder},
                  {"encode", "", "write base64 JSON, for a variable", &options.encode}},
      .examples = {
          "decode-config axolotl.yml | estimate",
          "decode-config axolotl.yml --sweep lora_r=8,64 --emit source --split configs",
          "decode-config --gin_file=eval.gin --gin.CHECKPOINT_PATH=\\'run/checkpoint_5\\'"}};
  AddJobOptions(command, options.jobs);
  AllFiles files(AllFiles::Reach::kHub);
  return RunCommand(command, {{"job", "file"}, JobTable()}, argc, argv, files,
                    [&](Context& context) { return Decode(context, options); });
}
