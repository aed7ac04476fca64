#include "lib/eval/ledger.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"

#include "lib/base/numbers.h"
#include "lib/io/path.h"
#include "lib/json/json_lines.h"
#include "lib/json/write.h"

namespace trainyard {

std::string Ledger::FolderOf(const std::string& task) const {
  return JoinPath(folder_, "ledger/results/" + task);
}

std::string Ledger::PathOf(const LedgerEntry& entry) const {
  return JoinPath(FolderOf(entry.task),
                  absl::StrFormat("%09d_%d_%s.jsonl", entry.step, entry.time_ns, entry.key));
}

absl::StatusOr<std::vector<LedgerEntry>> Ledger::List(const std::string& task) const {
  const absl::StatusOr<std::vector<FileInfo>> listing = files_.List(FolderOf(task));
  std::vector<LedgerEntry> entries;
  if (absl::IsNotFound(listing.status())) return entries;
  RETURN_IF_ERROR(listing.status());
  for (const FileInfo& file : *listing) {
    const std::vector<std::string_view> parts = Split(Stem(file.name), '_');
    if (Extension(file.name) != ".jsonl" || parts.size() != 3) continue;
    const std::optional<int64_t> step = ParseInt(parts[0]), time_ns = ParseInt(parts[1]);
    if (step && time_ns) entries.push_back({task, *step, *time_ns, std::string(parts[2])});
  }
  std::ranges::sort(entries);
  return entries;
}

absl::StatusOr<std::vector<LedgerEntry>> Ledger::Newest(const std::string& task) const {
  ASSIGN_OR_RETURN(const std::vector<LedgerEntry> entries, List(task));
  std::vector<LedgerEntry> newest;
  for (const LedgerEntry& entry : entries) {
    if (!newest.empty() && newest.back().step == entry.step) newest.pop_back();
    newest.push_back(entry);
  }
  return newest;
}

absl::StatusOr<StoredResult> Ledger::Read(const LedgerEntry& entry, bool with_examples) {
  if (!with_examples && summaries_.contains(entry)) return summaries_[entry];
  const std::string path = PathOf(entry);
  const auto damaged = [&] {
    return DamagedError(path, ": is damaged; remove it to evaluate again");
  };
  ASSIGN_OR_RETURN(const std::unique_ptr<ByteSource> source, files_.OpenStream(path));
  LineReader lines(*source);
  const absl::StatusOr<std::optional<Json>> first = NextJsonLine(lines);
  if (!first.ok() || !*first) return damaged();
  const Json& header = **first;
  if (IntOr(header["version"], 0) > kLedgerVersion) {
    return UnsupportedError(path, ": is of version ", header["version"].as_int(),
                            ", from a later release; upgrade");
  }
  if (header["version"] != kLedgerVersion || !header["summary"]["metrics"].is_object())
    return damaged();
  StoredResult stored =
      summaries_[entry] = {std::string(TextOr(header["checkpoint"])), {header["summary"]}};
  const int64_t examples = with_examples ? IntOr(header["summary"]["examples"], 0) : 0;
  while (std::ssize(stored.result.examples) < examples) {
    absl::StatusOr<std::optional<Json>> example = NextJsonLine(lines);
    if (!example.ok() || !*example) return damaged();
    stored.result.examples.push_back(**std::move(example));
  }
  return stored;
}

absl::StatusOr<LedgerEntry> Ledger::Add(const std::string& task, int64_t step, std::string_view key,
                                        const StoredResult& stored) {
  LedgerEntry entry = {task, step, 0, std::string(key)};
  if (key != kT5xKey) {
    entry.time_ns = absl::GetCurrentTimeNanos();
    ASSIGN_OR_RETURN(const std::vector<LedgerEntry> earlier, List(task));
    for (const LedgerEntry& other : earlier) {  // Another machine's clock may be ahead of ours.
      if (other.step == step && other.time_ns < INT64_MAX)
        entry.time_ns = std::max(entry.time_ns, other.time_ns + 1);
    }
  }
  std::string text = ToJsonText(Json::Object({{"version", kLedgerVersion},
                                              {"checkpoint", stored.checkpoint},
                                              {"summary", stored.result.summary}}));
  for (const Json& example : stored.result.examples) AppendJson(example, text += '\n');
  RETURN_IF_ERROR(files_.PutAtomic(PathOf(entry), text += '\n'));
  ++added_count_;
  return entry;
}

}  // namespace trainyard
