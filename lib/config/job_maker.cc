#include "lib/config/job_maker.h"

#include "lib/base/numbers.h"
#include "lib/base/suggest.h"
#include "lib/config/destinations.h"
#include "lib/config/documents.h"
#include "lib/io/path.h"
#include "lib/json/paths.h"
#include "lib/trainers/dialect.h"
#include "lib/trainers/trainer.h"

namespace trainyard {
namespace {

absl::Status ApplyChange(std::string_view option, const Change& change, const UnreadPaths& unread,
                         Json& record) {
  ASSIGN_OR_RETURN(const std::string path,
                   At(Cat(option, " ", change.key), ResolveKey(record, change.key, unread)));
  for (size_t dot = 0; (dot = path.find('.', dot)) != std::string::npos; ++dot) {
    const std::string list = path.substr(0, dot);
    const std::string part = path.substr(dot + 1, path.find('.', dot + 1) - dot - 1);
    if (GetPath(record, list).is_array() && ParseInt(part).value_or(-1) < 0) {
      return InvalidError(option, " ", change.key, ": ", list, " is a list, so ", Quote(part),
                          " must be a number from 0");
    }
  }
  Json value = ValueAt(path, change.text, GetPath(record, path));
  ForgetLines(value, Json::Origin::kChange);
  SetPath(record, path, std::move(value));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<JobMaker> JobMaker::Create(FileSystem& files, const JobEdits& edits,
                                          Warnings& warnings) {
  JobMaker maker(files);
  maker.unread_ = edits.unread;
  maker.on_top_ = edits.from_flags;
  ForgetLines(maker.on_top_, Json::Origin::kChange);
  for (const std::string& text : edits.changes) {
    ASSIGN_OR_RETURN(Change change, At("--set", ParseChange(text)));
    maker.changes_.push_back(std::move(change));
  }
  ASSIGN_OR_RETURN(maker.sweep_, At("--sweep", Sweep::Parse(edits.sweeps)));
  for (const std::string& path : edits.defaults_files) {
    ASSIGN_OR_RETURN(std::unique_ptr<ByteSource> source, files.OpenStream(path));
    absl::Status status;
    ForEachDocument(std::move(source), [&](absl::StatusOr<Document> document) {
      status = document.status();
      if (!status.ok()) return false;
      ConfigInput input = {std::move(document->value), path};
      absl::StatusOr<std::vector<Json>> records = maker.Decode(input, warnings);
      status = records.status();
      for (Json& record : std::move(records).value_or(std::vector<Json>())) {
        status.Update(maker.defaults_.Add({std::move(record), path}, warnings));
      }
      return status.ok();
    });
    RETURN_IF_ERROR(status);
  }
  return maker;
}

absl::StatusOr<std::vector<Json>> JobMaker::Decode(ConfigInput& input, Warnings& warnings) const {
  Json& config = input.config;
  const auto place = [&] { return Job{{}, input.file, config.line()}.place(); };
  if (!config.is_object())
    return InvalidError(place(), ": expected a config with keys, found ", Describe(config));
  const std::string_view dialect =
      input.dialect.empty() || config["kind"] == "job" ? DetectDialect(config) : input.dialect;
  if (dialect.empty()) {
    if (config.members().empty()) return InvalidError(place(), ": the config is empty");
    const std::string& key = config.members().front().first;
    std::vector<std::string_view> sections;
    for (const Section* section : SettingSections()) sections.push_back(section->name);
    const std::string hint = std::ranges::count(sections, key) > 0 ? "" : DidYouMean(key, sections);
    return InvalidError(place(), ": no dialect is known by keys such as ", Quote(key),
                        hint.empty() ? "; name one with --dialect" : hint);
  }
  if (dialect != kOwnDialect)
    return DecodeConfig(*files_, dialect, std::move(config), input.file, warnings, input.launch);
  std::vector<Json> records;
  records.push_back(std::move(config));
  return records;
}

absl::Status JobMaker::Edit(Job& job, int64_t member, Notes& notes) const {
  Json& record = job.record;
  const std::vector<Change> swept = sweep_.Changes(member);
  if (defaults_.settings().is_null() && on_top_.is_null() && changes_.empty() && swept.empty())
    return absl::OkStatus();
  const Json before = kSource.config.JsonIn(record).is_object() ? record : Json();
  defaults_.LaySettingsUnder(record);
  const Json as_given = Json::Object({{"cluster", record[kCluster.name]}});
  if (!on_top_.is_null()) Overlay(record, on_top_);
  for (const Change& change : changes_)
    RETURN_IF_ERROR(ApplyChange("--set", change, unread_, record));
  for (const Change& change : swept)
    RETURN_IF_ERROR(ApplyChange("--sweep", change, unread_, record));
  for (const SettingKey& fact : FactsOfOneGpu()) {
    const bool is_of_defaults = fact.JsonIn(record).origin() == Json::Origin::kDefaults &&
                                !kCluster.gpu.In(defaults_.settings()).empty();
    const std::string_view gpu = kCluster.gpu.In(is_of_defaults ? defaults_.settings() : as_given);
    if (DropIfForAnotherGpu(fact, gpu, record)) {
      notes.push_back(Cat(fact.path(), " was given for ", gpu,
                          ", so it is not used for another GPU; give it with --set"));
    }
  }
  if (!swept.empty()) RETURN_IF_ERROR(NameMember(sweep_.Suffix(member), swept, record));
  return before.is_null() ? absl::OkStatus() : Reconcile(before, record);
}

void JobMaker::ForEachJob(ConfigInput input, Warnings warnings, Visitor visit, Notes* notes) const {
  Notes unheard;
  const int line = input.config.line();
  absl::StatusOr<std::vector<Json>> records = Decode(input, warnings);
  if (!records.ok()) {
    absl::StatusOr<Job> failure = records.status();
    visit(failure, warnings);
    return;
  }
  for (size_t index = 0; index < records->size(); ++index) {
    Json& record = (*records)[index];
    if (record["name"].is_null()) {
      record.Set("name", index == 0 ? input.default_name : Cat(input.default_name, "-", index + 1));
      if (input.default_name.starts_with(Stem(input.file)))
        SetPath(record, "source.file", input.file);
    }
    defaults_.LayConfigsUnder(record, warnings);
    for (int64_t member = 0; member < sweep_.size(); ++member) {
      absl::StatusOr<Job> job = Job{
          member + 1 == sweep_.size() ? std::exchange(record, Json()) : record, input.file, line};
      Notes& told = notes != nullptr ? *notes : unheard;
      told.clear();
      absl::Status status = Edit(*job, member, told);
      status =
          status.ok() ? CompleteJob(*job, input.default_name, warnings) : At(job->place(), status);
      if (status.ok()) defaults_.NoteOutranked(*job, told);
      if (!status.ok()) job = status;
      if (!visit(job, warnings)) return;
      warnings.clear();
    }
  }
}

ConfigInput GinInput(Json config, std::string file) {
  const std::string name(file.empty() || file == "stdin" ? "job" : Stem(file));
  return {std::move(config), file.empty() ? "gin" : std::move(file), kT5x.name, name};
}

absl::StatusOr<Job> LoadGinJob(FileSystem& files, const GinFlags& flags) {
  ASSIGN_OR_RETURN(Json config, ReadGin(files, flags));
  ConfigInput input = GinInput(std::move(config), flags.files.empty() ? "" : flags.files.back());
  Warnings warnings;
  ASSIGN_OR_RETURN(std::vector<Json> records,
                   DecodeConfig(files, kT5x.name, std::move(input.config), input.file, warnings));
  Job job = {std::move(records.front()), input.file};
  RETURN_IF_ERROR(CompleteJob(job, input.default_name, warnings));
  return job;
}

}  // namespace trainyard
