#include "cmd/gen-podspec/verbs.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"

#include "lib/base/hash.h"
#include "lib/io/privacy.h"
#include "lib/json/yaml.h"
#include "lib/launch/elasticdl/flags.h"
#include "lib/launch/elasticdl/objects.h"

namespace trainyard {
namespace {

// Remembers up to 100,000 texts, so that memory stays bounded on an endless stream.
class RecentTexts {
 public:
  bool IsNew(std::string_view text) {
    if (hashes_.size() >= 100'000) hashes_.clear();
    return hashes_.insert(Hash64(text)).second;
  }

 private:
  absl::flat_hash_set<uint64_t> hashes_;
};

std::string YamlStream(const Objects& objects) {
  std::string text;
  for (const Json& object : objects) text += "---\n" + ToYamlText(object);
  return text;
}

absl::Status PrintObjects(Context& context, const GenPodspecOptions& options, const Job& job,
                          const Objects& objects) {
  if (std::ranges::any_of(objects, [](const Json& object) { return object["kind"] == "Secret"; }))
    NoteSecretOutput();
  // Only the command line may name a file to write, never a record that was piped in.
  const std::string_view yaml_file =
      options.jobs.elasticdl.empty() ? "" : TextOr(job[kSource.config]["yaml"]);
  if (!yaml_file.empty()) return context.files().PutIfChanged(yaml_file, YamlStream(objects));
  if (context.out().format() == "yaml") return context.out().WriteText(YamlStream(objects));
  for (const Json& object : objects) RETURN_IF_ERROR(context.out().Write(object));
  return absl::OkStatus();
}

// Gathers jobs that can share a script, and prints each script once it is whole.
class ScriptPrinter {
 public:
  ScriptPrinter(Context& context, Scheduler scheduler) : context_(context), scheduler_(scheduler) {
    const std::vector<std::string>& given = context.arguments().given;
    as_records_ = context.out().format() == "json" &&
                  std::ranges::count(given, "format") + std::ranges::count(given, "json") > 0;
  }

  absl::Status Add(const Job& job, ScriptMember member) {
    const std::string why = WhyApart(members_, member, scheduler_);
    if (!as_records_ && !why.empty()) {
      return InvalidError(job.place(), ": is left out of the script, since ", why,
                          "; --format json gives several scripts");
    }
    // The members of a sweep come from one file, and their names start alike.
    const std::string family =
        Cat(job[kSource.file], " ", job.name().substr(0, job.name().find('-')));
    if (std::exchange(family_, family) != family ? as_records_ : !why.empty())
      RETURN_IF_ERROR(Print());
    for (const std::string& name : member.secret_variables) {
      if (told_.IsNew(name))
        context_.Note(Cat("set ", name, " before the script starts; a script holds no secret"));
    }
    if (!members_.empty() && members_.back().work == member.work) {
      context_.Warn(Cat(job.name(), ": runs just what ", members_.back().name,
                        " does; put {config} in cluster.command, or sweep cluster.env"));
    }
    members_.push_back(std::move(member));
    return absl::OkStatus();
  }

  absl::Status Print() {
    if (members_.empty()) return absl::OkStatus();
    const std::vector<ScriptMember> members = std::exchange(members_, {});
    std::string text = ScriptText(members, scheduler_);
    if (!as_records_) return context_.out().WriteText(text);
    return context_.out().Write(
        Json::Object({{"kind", "script"}, {"name", members[0].name}, {"text", std::move(text)}}));
  }

 private:
  Context& context_;
  Scheduler scheduler_;
  bool as_records_;
  std::vector<ScriptMember> members_;
  std::string family_;
  RecentTexts told_;
};

absl::Status GenerateJobs(Context& context, const GenPodspecOptions& options) {
  const PodspecOptions& podspec = options.podspec;
  RecentTexts told, names;
  ScriptPrinter scripts(context, podspec.scheduler());
  const auto tell = [&](const Job& job, const Warnings& warnings) {
    for (const std::string& warning : warnings) {
      if (options.jobs.strict) return InvalidError(job.place(), ": ", warning);
      if (told.IsNew(warning)) context.Warn(Cat(job.place(), ": ", warning));
    }
    return absl::OkStatus();
  };
  const auto generate = [&](Job& job) -> absl::Status {
    const bool may_hold_back = !options.force && !podspec.eval_shards;
    if (const std::optional<std::string> reason =
            may_hold_back ? ReasonToHoldBack(job) : std::nullopt) {
      context.SayNo(*reason);
      return absl::OkStatus();
    }
    Warnings warnings;
    if (podspec.wants_script()) {
      ASSIGN_OR_RETURN(ScriptMember member, GenerateScript(job, podspec, warnings));
      RETURN_IF_ERROR(tell(job, warnings));
      return scripts.Add(job, std::move(member));
    }
    ASSIGN_OR_RETURN(const Objects objects, GenerateObjects(job, podspec, warnings));
    if (!objects.empty() && !names.IsNew(ToJsonText(objects.back()["metadata"]["name"]) +
                                         std::string(job[kCluster.name_space]))) {
      warnings.emplace_back("an earlier job has the same name, and this one would replace it");
    }
    RETURN_IF_ERROR(tell(job, warnings));
    return PrintObjects(context, options, job, objects);
  };
  RETURN_IF_ERROR(ForEachJob(context, options.jobs, generate));
  return scripts.Print();
}

absl::Status PrintImageSteps(Context& context, const std::vector<std::string>& words) {
  Warnings warnings;
  ASSIGN_OR_RETURN(const Json flags, ParseElasticDlFlags(words, warnings));
  for (const std::string& warning : warnings) context.Warn(warning);
  ASSIGN_OR_RETURN(const std::string text, words[0] == "clean" ? ElasticDlCleanCommands(flags)
                                                               : ElasticDlDockerfile(flags));
  return context.out().WriteText(text);
}

absl::Status CheckOptions(const Arguments& arguments, std::string_view format,
                          const GenPodspecOptions& options) {
  const PodspecOptions& podspec = options.podspec;
  const auto given = [&](std::string_view name) {
    return std::ranges::count(arguments.given, name) > 0;
  };
  if (!arguments.verb.empty() && options.jobs.elasticdl.empty())
    return UsageError(arguments.verb, " must be the first word");
  if ((given("role") || given("master-addr")) && podspec.target != "elasticdl")
    return UsageError("--role and --master-addr need --target elasticdl");
  if (podspec.eval_shards &&
      ((podspec.target != "job" && podspec.target != "slurm") || podspec.deadline))
    return UsageError("--eval-shards takes --target job or slurm, and no --deadline");
  if (podspec.wants_script() && (given("patch") || (given("format") && format == "yaml")))
    return UsageError("--patch and --format yaml are for Kubernetes objects, not scripts");
  if (given("eval-image") && !podspec.eval_shards)
    return UsageError("--eval-image needs --eval-shards");
  if (podspec.target == "elasticdl" && (podspec.deadline || podspec.deadline_seconds))
    return UsageError("an ElasticDL job has no deadline");
  return absl::OkStatus();
}

absl::Status WriteSavedLaunches(Output& out, const std::vector<Json>& records) {
  for (const Json& record : records) {
    if (record["kind"] == "Secret") NoteSecretOutput();
    RETURN_IF_ERROR(record["kind"] == "script" ? out.WriteText(TextOr(record["text"]))
                                               : out.WriteText(YamlStream({record})));
  }
  return absl::OkStatus();
}

}  // namespace

RecordViews LaunchViews() {
  return {.kinds = {"script", "*.metadata"}, .write_saved = WriteSavedLaunches};
}

absl::Status RunGenPodspec(Context& context, GenPodspecOptions& options) {
  const std::string& verb = context.arguments().verb;
  options.podspec.target = !options.target.empty() ? options.target
                           : verb.empty()          ? "job"
                                                   : "elasticdl";
  RETURN_IF_ERROR(CheckOptions(context.arguments(), context.out().format(), options));
  if (options.list_flags) return context.out().WriteText(ElasticDlHelp(verb));
  if (verb == "dockerfile" || verb == "clean")
    return PrintImageSteps(context, options.jobs.elasticdl);
  for (const std::string& path : options.patch_files)
    RETURN_IF_ERROR(options.podspec.patches.AddFile(context.files(), path));
  for (const std::string& path : options.gpu_files)
    RETURN_IF_ERROR(options.podspec.gpus.AddFile(context.files(), path));
  return GenerateJobs(context, options);
}

}  // namespace trainyard
