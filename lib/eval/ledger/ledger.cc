#include "lib/eval/ledger/ledger.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"

#include "lib/base/hash.h"
#include "lib/base/numbers.h"
#include "lib/io/path.h"
#include "lib/json/json_lines.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

// With no terms yet. One whose formula is of a later release is of no use, and then nor is any.
std::vector<Tally> TalliesInHeader(const Json& header) {
  std::vector<Tally> tallies;
  for (const Json& one : header["tallies"].items()) {
    tallies.push_back(
        {std::string(TextOr(one["key"])),
         FindFormula(TextOr(one["formula"])),
         {},
         NumberOr(one["scale"], 1),
         static_cast<int>(std::clamp<int64_t>(IntOr(one["classes"], 0), 0, 1 << 20))});
    if (tallies.back().formula == nullptr) return {};
  }
  return tallies;
}

// Moves them out of an example's line. False if they are not all there.
bool TakeTerms(Json& example, Tallies& tallies) {
  const Json::Array& all = example["terms"].items();
  for (size_t i = 0; i < tallies.metrics.size(); ++i) {
    Tally& tally = tallies.metrics[i];
    if (i >= all.size() || all[i].items().size() != tally.formula->terms) return false;
    Terms& terms = tally.terms.emplace_back();
    for (const Json& term : all[i].items()) terms.push_back(NumberOr(term, NAN));
  }
  const std::string_view row = TextOr(example["row"]);
  if (!tallies.metrics.empty())
    std::from_chars(row.data(), row.data() + row.size(), tallies.rows.emplace_back(), 16);
  example.Erase("row");
  example.Erase("terms");
  return true;
}

std::string LedgerText(const StoredResult& stored) {
  const Result& result = stored.result;
  Json header = Json::Object({{"version", kLedgerVersion},
                              {"checkpoint", stored.checkpoint},
                              {"weights", stored.weights},
                              {"measure", stored.measure},
                              {"summary", result.summary}});
  for (const Tally& tally : result.tallies.metrics) {
    header.Slot("tallies").Push(Json::Object({{"key", tally.key},
                                              {"formula", tally.formula->name},
                                              {"scale", tally.scale},
                                              {"classes", tally.classes}}));
  }
  std::string text = ToJsonText(header) + "\n";
  for (size_t i = 0; i < result.examples.size(); ++i) {
    Json line = result.examples[i];
    if (!result.tallies.empty()) line.Set("row", HexHash(result.tallies.rows[i]));
    for (const Tally& tally : result.tallies.metrics)
      line.Slot("terms").Push(Json::ListOf(tally.terms[i]));
    AppendJson(line, text);
    text += '\n';
  }
  return text;
}

}  // namespace

std::string Ledger::FolderOf(const std::string& task) const {
  return JoinPath(folder_, "ledger/results/" + task);
}

std::string Ledger::PathOf(const LedgerEntry& entry) const {
  return JoinPath(FolderOf(entry.task),
                  absl::StrFormat("%09d_%d_%s%s%s.jsonl", entry.step, entry.time_ns, entry.key,
                                  entry.curve.empty() ? "" : "-", entry.curve));
}

absl::Status Ledger::Refresh(const std::string& task) {
  const Pacer::Turn turn(tasks_[task].pacer);
  const absl::StatusOr<std::vector<FileInfo>> listing = files_.List(FolderOf(task));
  std::set<LedgerEntry>& entries = tasks_[task].entries;
  entries.clear();
  if (!listing.ok())
    return absl::IsNotFound(listing.status()) ? absl::OkStatus() : listing.status();
  for (const FileInfo& file : *listing) {
    const std::vector<std::string_view> parts = Split(Stem(file.name), '_');
    if (Extension(file.name) != ".jsonl" || parts.size() != 3) continue;
    const std::optional<int64_t> step = ParseInt(parts[0]), time_ns = ParseInt(parts[1]);
    const size_t dash = parts[2].find('-');
    if (!step || !time_ns) continue;
    tasks_[task].has_version_1 |= dash == std::string_view::npos && parts[2] != kT5xKey;
    entries.insert({task, *step, *time_ns, std::string(parts[2].substr(0, dash)),
                    dash == std::string_view::npos ? "" : std::string(parts[2].substr(dash + 1))});
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<LedgerEntry>> Ledger::AtStep(const std::string& task, int64_t step) {
  if (tasks_[task].pacer.is_due()) RETURN_IF_ERROR(Refresh(task));
  const std::set<LedgerEntry>& all = Entries(task);
  std::vector<LedgerEntry> entries;
  for (auto at = all.lower_bound({task, step, INT64_MIN}); at != all.end() && at->step == step;
       ++at)
    entries.push_back(*at);
  return entries;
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
  if (IntOr(header["version"], 0) < 1 || !header["summary"]["metrics"].is_object())
    return damaged();
  StoredResult stored = summaries_[entry] = {std::string(TextOr(header["checkpoint"])),
                                             {header["summary"]},
                                             std::string(TextOr(header["weights"])),
                                             std::string(TextOr(header["measure"]))};
  const int64_t examples = with_examples ? IntOr(header["summary"]["examples"], 0) : 0;
  if (examples > 0) stored.result.tallies.metrics = TalliesInHeader(header);
  while (std::ssize(stored.result.examples) < examples) {
    absl::StatusOr<std::optional<Json>> example = NextJsonLine(lines);
    if (!example.ok() || !*example || !TakeTerms(**example, stored.result.tallies))
      return damaged();
    stored.result.examples.push_back(**std::move(example));
  }
  return stored;
}

absl::StatusOr<LedgerEntry> Ledger::Add(LedgerEntry entry, const StoredResult& stored) {
  entry.time_ns = 0;
  if (entry.key != kT5xKey) {
    entry.time_ns = absl::GetCurrentTimeNanos();
    ASSIGN_OR_RETURN(const std::vector<LedgerEntry> earlier, AtStep(entry.task, entry.step));
    // Another machine's clock may be ahead of ours.
    if (!earlier.empty() && earlier.back().time_ns < INT64_MAX)
      entry.time_ns = std::max(entry.time_ns, earlier.back().time_ns + 1);
  }
  RETURN_IF_ERROR(files_.PutAtomic(PathOf(entry), LedgerText(stored)));
  tasks_[entry.task].entries.insert(entry);
  return entry;
}

}  // namespace trainyard
