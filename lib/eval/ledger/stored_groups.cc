#include "lib/eval/ledger/stored_groups.h"

#include <algorithm>

#include "lib/base/hash.h"
#include "lib/io/path.h"
#include "lib/json/parse.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

constexpr std::string_view kGroupsFolder = "ledger/groups";

Json ObjectOfTexts(const std::map<std::string, std::string>& texts) {
  Json object = Json::Object();
  for (const auto& [key, text] : texts) object.Set(key, text);
  return object;
}

absl::StatusOr<StoredGroup> ReadStoredGroup(FileSystem& files, const std::string& path) {
  ASSIGN_OR_RETURN(const Json record, ReadJsonFile(files, path));
  StoredGroup stored = {{.name = std::string(TextOr(record["name"]))}};
  for (const auto& [task, id] : record["curves"].members()) {
    stored.group.tasks.insert(task);
    stored.curve_of_task[task] = TextOr(id);
  }
  bool is_sound = !stored.group.name.empty() && !stored.group.tasks.empty();
  for (const Json& mean : record["means"].items()) {
    stored.group.means.push_back({std::string(TextOr(mean["key"])), mean["by_size"] == true});
    for (const auto& [task, key] : mean["of"].members()) {
      is_sound &= stored.group.tasks.contains(task);
      stored.group.means.back().key_of_task[task] = TextOr(key);
    }
  }
  if (!is_sound) return InvalidError(path, ": is not a group of tasks; delete it");
  return stored;
}

}  // namespace

absl::Status WriteStoredGroup(Ledger& ledger, const StoredGroup& stored) {
  Json record =
      Json::Object({{"name", stored.group.name}, {"curves", ObjectOfTexts(stored.curve_of_task)}});
  const std::string name = Cat(kGroupsFolder, "/", HexHash(Hash64(ToJsonText(record))), ".json");
  for (const TaskGroup::Mean& mean : stored.group.means) {
    record.Slot("means").Push(Json::Object(
        {{"key", mean.key}, {"by_size", mean.by_size}, {"of", ObjectOfTexts(mean.key_of_task)}}));
  }
  return ledger.files().PutIfChanged(JoinPath(ledger.output_folder(), name),
                                     ToJsonText(record) + "\n");
}

std::vector<StoredGroup> ReadStoredGroups(Ledger& ledger, Diagnostics& diagnostics) {
  const std::string folder = JoinPath(ledger.output_folder(), kGroupsFolder);
  std::vector<FileInfo> entries = ledger.files().List(folder).value_or(std::vector<FileInfo>());
  std::ranges::sort(entries, {}, &FileInfo::name);
  std::vector<StoredGroup> all;
  for (const FileInfo& entry : entries) {
    if (entry.name.starts_with('.') || !entry.name.ends_with(".json")) continue;
    absl::StatusOr<StoredGroup> stored =
        ReadStoredGroup(ledger.files(), JoinPath(folder, entry.name));
    diagnostics.Report(stored.status());
    if (stored.ok()) all.push_back(*std::move(stored));
  }
  return all;
}

}  // namespace trainyard
