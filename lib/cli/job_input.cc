#include "lib/cli/job_input.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "lib/arch/hub_cache.h"
#include "lib/arch/models.h"
#include "lib/base/environment.h"
#include "lib/config/documents.h"
#include "lib/config/job_variables.h"
#include "lib/config/launch_line.h"
#include "lib/config/model_jobs.h"
#include "lib/config/run_jobs.h"
#include "lib/io/path.h"
#include "lib/io/store/hub_files.h"
#include "lib/io/text.h"
#include "lib/json/paths.h"
#include "lib/json/yaml.h"
#include "lib/launch/elasticdl/flags.h"
#include "lib/trainers/dialect.h"

namespace trainyard {
namespace {

// Keys that rows of training data have, and that tell of no trainer.
constexpr std::string_view kKeysOfData[] = {"messages", "conversations", "text",      "prompt",
                                            "chosen",   "instruction",   "input_ids", "question"};

bool IsRowOfData(const Json& value) {
  return std::ranges::any_of(kKeysOfData,
                             [&](std::string_view key) { return value.Find(key) != nullptr; }) &&
         DetectDialect(value).empty();
}

class JobLoop {
 public:
  JobLoop(Context& context, const JobOptions& options, absl::FunctionRef<absl::Status(Job&)> body)
      : context_(context), options_(options), body_(body) {}

  absl::Status Run() {
    const std::vector<std::string>& operands = context_.arguments().operands;
    if (!options_.elasticdl.empty()) return RunElasticDl();
    if (IsLaunchLine(context_.arguments().after_dashes)) return RunLaunchLine();
    const bool gin_operand =
        std::ranges::any_of(operands, [&](const std::string& name) { return IsGin(name); });
    if (!options_.gin.empty() && operands.empty()) {
      RETURN_IF_ERROR(Start(Json()));
      ASSIGN_OR_RETURN(Json config, ReadGin(context_.files(), options_.gin));
      Make(GinInput(std::move(config), options_.gin.files.empty() ? "" : options_.gin.files.back()),
           {});
      return absl::OkStatus();
    }
    Job gin;
    if (!options_.gin.empty() && !gin_operand) {
      ASSIGN_OR_RETURN(gin, LoadGinJob(context_.files(), options_.gin));
      for (const std::string_view key : {"kind", "version", "name", "id", "source"})
        gin.record.Erase(key);
    }
    RETURN_IF_ERROR(Start(gin.record));
    for (const std::string& operand : operands) {
      if (!context_.stopped()) context_.Report(ReadOperand(operand));
    }
    if (!operands.empty()) return absl::OkStatus();
    if (!options_.from_flags.is_null()) {
      Make({Json::Object(), "the command line", kOwnDialect, "job"}, {});
      return absl::OkStatus();
    }
    if (!StandardInputIsTerminal()) RETURN_IF_ERROR(ReadOperand("-"));
    return documents_ > 0 ? absl::OkStatus() : ReadVariables();
  }

 private:
  bool IsGin(std::string_view operand) const {
    return operand.ends_with(".gin") || options_.dialect == kT5x.name;
  }

  absl::Status Start(const Json& on_top) {
    JobEdits edits = options_;
    if (!on_top.is_null()) Overlay(edits.from_flags, on_top);
    Warnings warnings;
    ASSIGN_OR_RETURN(maker_, JobMaker::Create(context_.files(), edits, warnings));
    return Tell(warnings);
  }

  absl::Status Tell(const Warnings& warnings) {
    if (options_.strict && !warnings.empty()) return InvalidError(warnings.front());
    for (const std::string& warning : warnings) context_.Warn(warning);
    return absl::OkStatus();
  }

  void NoteOnce(const std::vector<std::string>& notes) {
    for (const std::string& note : notes) {
      if (noted_.insert(note).second) context_.Note(note);
    }
  }

  // With --fetch, gets a model that has the form of a hub id and is not a path here.
  absl::Status Fetch(std::string_view id) {
    if (!options_.fetch || !IsHubId(id) || context_.files().Stat(id).ok()) return absl::OkStatus();
    if (hub_ == nullptr) {
      ASSIGN_OR_RETURN(hub_, HubFiles::Create());
    }
    const auto [known, is_new] = fetched_.try_emplace(std::string(id));
    if (is_new) known->second = FetchModel(*hub_, context_.files(), HubCacheFolder(), id);
    return known->second;
  }

  absl::Status FetchModelsOf(const Job& job) {
    if (!options_.fetch) return absl::OkStatus();
    for (const char* path : {"model.path", "model.tokenizer", "model.teacher.path"})
      RETURN_IF_ERROR(At(Cat(job.place(), ": ", path), Fetch(TextOr(GetPath(job.record, path)))));
    return absl::OkStatus();
  }

  void Make(ConfigInput input, Warnings found, bool is_run = false) {
    JobMaker::Notes notes;
    absl::Status last;  // The members of a sweep often fail alike.
    maker_->ForEachJob(
        std::move(input), std::move(found),
        [&](absl::StatusOr<Job>& job, Warnings& warnings) {
          absl::Status status = Tell(warnings);
          NoteOnce(notes);
          if (is_run && job.ok()) NoteOnce(NotesOfRun(*job));
          if (status.ok()) status = job.ok() ? FetchModelsOf(*job) : job.status();
          if (status.ok()) status = body_(*job);
          if (std::exchange(last, status) != status) context_.Report(status);
          return !context_.stopped();
        },
        &notes);
  }

  void Read(std::unique_ptr<ByteSource> source, const std::string& stem,
            std::string_view usual_dialect) {
    const std::string file = source->name();
    documents_ = 0;
    ForEachDocument(std::move(source), [&](absl::StatusOr<Document> document) {
      ++documents_;
      context_.Report(document.status());
      if (!document.ok()) return !context_.stopped();
      std::string_view dialect = options_.dialect;
      if (dialect.empty() && documents_ == 1 && IsRowOfData(document->value)) {
        context_.Report(InvalidError(file,
                                     ": holds rows of data, not a config; give it to bench-loader "
                                     "with --data, or to a job with --set data.path=",
                                     file));
        return false;
      }
      if (dialect.empty() && IsModelConfig(document->value, file)) {
        // Only by its path is the tokenizer beside it found.
        const bool has_path = documents_ == 1 && file.ends_with(".json");
        Json record;
        SetPath(record, has_path ? "model.path" : "model.config",
                has_path ? file : document->value);
        Make({std::move(record), file, kOwnDialect,
              BaseName(file) == "config.json" ? FolderName(DirName(file)) : stem},
             {});
        return !context_.stopped();
      }
      if (dialect.empty() && !usual_dialect.empty()) {
        const std::string_view detected = DetectDialect(document->value);
        const bool vague = detected == kTransformers.name || detected == kTrl.name ||
                           (detected.empty() &&
                            (!document->value.members().empty() || usual_dialect == kSmdebug.name));
        dialect = vague ? usual_dialect : detected;
      }
      Make({std::move(document->value), file, dialect,
            documents_ == 1 ? stem : Cat(stem, "-", documents_)},
           std::move(document->warnings));
      return !context_.stopped();
    });
  }

  std::string FolderName(std::string_view folder) const {
    const bool is_dots = BaseName(folder).starts_with('.');
    return std::string(BaseName(is_dots ? context_.files().Canonical(folder) : folder));
  }

  absl::Status ReadFolder(const std::string& folder) {
    ASSIGN_OR_RETURN(Json record, JobOfRun(context_.files(), folder));
    const bool is_run = !record.is_null();
    if (!is_run) {
      ASSIGN_OR_RETURN(record, JobOfModelFolder(context_.files(), folder));
    }
    if (record.is_null()) {
      return InvalidError(folder, ": is a folder with no config.json, adapter_config.json or ",
                          "training_args.bin; name a job's file");
    }
    Make({std::move(record), folder, kOwnDialect, FolderName(folder)}, {}, is_run);
    return absl::OkStatus();
  }

  // `missing` is what there is to say if it is more likely a file's name.
  absl::Status ReadModelId(const std::string& id, const absl::Status& missing) {
    for (const char* extension : {".yaml", ".yml", ".json", ".jsonl", ".gin", ".gz", ".zst"}) {
      if (id.ends_with(extension)) return missing;
    }
    RETURN_IF_ERROR(Fetch(id));
    Json model = Json::Object({{"path", id}});
    if (absl::IsNotFound(FindModel(context_.files(), HubCacheFolder(), model).status())) {
      return DirName(id) == "." || context_.files().IsFolder(DirName(id)) ? missing
                                                                          : UnknownModel(id);
    }
    Make({Json::Object({{"model", std::move(model)}}), id, kOwnDialect, std::string(BaseName(id))},
         {});
    return absl::OkStatus();
  }

  absl::Status ReadOperand(const std::string& operand) {
    if (operand != "-") {
      const absl::StatusOr<FileInfo> info = context_.files().Stat(operand);
      if (info.ok() && info->is_folder) return ReadFolder(operand);
      if (absl::IsNotFound(info.status()) && IsHubId(operand))
        return ReadModelId(operand, info.status());
    }
    ASSIGN_OR_RETURN(std::unique_ptr<ByteSource> source, context_.OpenInput(operand));
    if (IsGin(operand)) {
      ASSIGN_OR_RETURN(source, DecodeText(std::move(source)));
      ASSIGN_OR_RETURN(const std::string text, source->ReadAll(kMaxConfigBytes));
      ASSIGN_OR_RETURN(Json config, ParseGin(context_.files(), text, source->name(), options_.gin));
      ++documents_;
      Make(GinInput(std::move(config), source->name()), {});
      return absl::OkStatus();
    }
    const bool has_name = operand != "-" && !operand.starts_with("/dev/");
    Read(std::move(source), has_name ? std::string(Stem(operand)) : "job", "");
    return documents_ == 0 && has_name ? InvalidError(operand, ": is empty") : absl::OkStatus();
  }

  absl::Status ReadVariables() {
    for (const Trainer* trainer : AllTrainers()) {
      const auto set = std::ranges::find_if(trainer->variables, [](const ConfigVariable& one) {
        return !Variable(one.name).empty();
      });
      if (set == trainer->variables.end()) continue;
      const ConfigVariable& variable = *set;
      const std::string value = Variable(variable.name);
      ASSIGN_OR_RETURN(const Json debug, DebugFromVariables(context_.files()));
      RETURN_IF_ERROR(Start(debug));
      std::unique_ptr<ByteSource> source = std::make_unique<MemorySource>(variable.name, value);
      if (variable.is_path) {
        context_.files().KeepInput(value);
        ASSIGN_OR_RETURN(source, At(variable.name, context_.files().OpenStream(value)));
      }
      Read(std::move(source), variable.is_path ? std::string(Stem(value)) : "job", trainer->name);
      return documents_ > 0 ? absl::OkStatus() : InvalidError(variable.name, ": holds no config");
    }
    // An empty pipe is no fault: the command before may have held every job back.
    if (struct stat input{}; fstat(STDIN_FILENO, &input) == 0 && !S_ISCHR(input.st_mode)) {
      context_.Note("no job came on standard input");
      return absl::OkStatus();
    }
    return UsageError("no job; name a file, pipe one in, or set ESTIMATOR_INPUT_JSON_PATH");
  }

  absl::Status RunLaunchLine() {
    const Arguments& arguments = context_.arguments();
    if (arguments.operands.size() > arguments.after_dashes.size())
      return UsageError("give files or a launch line, not both; --defaults lays a file under it");
    ASSIGN_OR_RETURN(ConfigInput input,
                     ReadLaunchLine(context_.files(), arguments.after_dashes, options_.dialect));
    RETURN_IF_ERROR(Start(Json()));
    Make(std::move(input), {});
    return absl::OkStatus();
  }

  absl::Status RunElasticDl() {
    Warnings warnings;
    ASSIGN_OR_RETURN(Json flags, ParseElasticDlFlags(options_.elasticdl, warnings));
    RETURN_IF_ERROR(Start(Json()));
    Make({std::move(flags), options_.elasticdl.front(), kElasticDl.name, "job"},
         std::move(warnings));
    return absl::OkStatus();
  }

  Context& context_;
  const JobOptions& options_;
  absl::FunctionRef<absl::Status(Job&)> body_;
  std::optional<JobMaker> maker_;
  std::set<std::string> noted_;
  std::unique_ptr<HubFiles> hub_;
  std::map<std::string, absl::Status> fetched_;
  int64_t documents_ = 0;  // In the source being read.
};

}  // namespace

void AddGinOptions(Command& command, GinFlags& flags) {
  command.options.insert(
      command.options.end(),
      {{"gin_file", "FILE", "a T5X gin file; later ones override earlier ones", &flags.files},
       {"gin_search_paths", "DIR,...", "where else gin files are looked for", &flags.search_paths},
       {"gin_bindings", "BINDING", "a line of gin, applied after the files", &flags.bindings},
       {"gin.", "NAME=VALUE", "the same; text needs quotes that survive the shell",
        &flags.bindings}});
}

void AddJobOptions(Command& command, JobOptions& options) {
  command.options.insert(
      command.options.end(),
      {{"defaults", "FILE", "lay a partial job underneath each job", &options.defaults_files},
       {"set", "KEY=VALUE", "change a setting; null removes it", &options.changes},
       {"strict", "", "make warnings about a job's settings errors", &options.strict},
       {"fetch", "", "get the config and tokenizer of a job's model from the hub", &options.fetch},
       {.name = "dialect",
        .value_name = "NAME",
        .help = "whose config it is (default: told by its keys)",
        .target = &options.dialect,
        .choices = DialectNames()}});
  AddGinOptions(command, options.gin);
}

absl::Status ForEachJob(Context& context, const JobOptions& options,
                        absl::FunctionRef<absl::Status(Job&)> body) {
  return JobLoop(context, options, body).Run();
}

}  // namespace trainyard
