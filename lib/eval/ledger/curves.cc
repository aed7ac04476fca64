#include "lib/eval/ledger/curves.h"

#include <filesystem>

#include "lib/base/hash.h"
#include "lib/io/path.h"
#include "lib/json/parse.h"
#include "lib/json/write.h"
#include "lib/run/model_folder.h"

namespace trainyard {
namespace {

constexpr std::string_view kReserved = "reserved";  // In "first", for whoever made the old results.
constexpr size_t kClaimIdDigits = 10;

// By id.
absl::StatusOr<std::map<std::string, Json>> ReadClaims(FileSystem& files,
                                                       const std::string& folder) {
  const absl::StatusOr<std::vector<FileInfo>> listing = files.List(folder);
  std::map<std::string, Json> claims;
  if (absl::IsNotFound(listing.status())) return claims;
  RETURN_IF_ERROR(listing.status());
  for (const FileInfo& file : *listing) {
    if (Extension(file.name) != ".json") continue;
    const std::string path = JoinPath(folder, file.name);
    ASSIGN_OR_RETURN(Json claim, ReadJsonFile(files, path));
    if (!IsPlainFileName(TextOr(claim["name"])))
      return DamagedError(path, ": is damaged: it has no name");
    claims[std::string(Stem(file.name))] = std::move(claim);
  }
  return claims;
}

// Processes that begin the same thing at once arrive at the same id.
std::string NewClaimId(const std::map<std::string, Json>& claims, std::string_view seed) {
  for (uint64_t salt = 0;; ++salt) {
    std::string id = HexHash(Hash64(seed, salt)).substr(0, kClaimIdDigits);
    if (!claims.contains(id)) return id;
  }
}

// Also of a folder that has yet to be made.
std::string RealPath(FileSystem& files, const std::string& path) {
  const std::string parent(DirName(path));
  if (IsUrl(path) || parent == path || files.Stat(path).ok()) return files.Canonical(path);
  return JoinPath(RealPath(files, parent), BaseName(path));
}

}  // namespace

std::vector<LedgerEntry> Curve::Points(Ledger& ledger) const {
  std::vector<LedgerEntry> newest;
  for (const LedgerEntry& entry : ledger.Entries(task)) {
    if (!Holds(entry)) continue;
    if (!newest.empty() && newest.back().step == entry.step) newest.pop_back();
    newest.push_back(entry);
  }
  return newest;
}

absl::StatusOr<Curve> Curves::Of(const std::string& run, const std::string& task,
                                 const Question& question, const Witness& witness) {
  const std::string& top = ledger_.output_folder();
  Claim& owner = runs_[run];
  if (owner.id.empty()) {
    ASSIGN_OR_RETURN(owner, ClaimRun(run, task, witness));
  }
  const std::string curves = JoinPath(top, "ledger/curves/" + owner.id);
  RETURN_IF_ERROR(Settle(JoinPath(top, "ledger/runs"), owner, [&] {
    const Title title = TitleOfRun(run, task, witness);
    // A run that has files under runs/ keeps them there.
    return title == Title::kOurs && files_.IsFolder(curves) ? Title::kAnothers : title;
  }));

  const std::string folder = JoinPath(curves, task);
  Claim& asked = questions_[folder + question.spelling];
  if (asked.id.empty()) {
    ASSIGN_OR_RETURN(asked, ClaimQuestion(folder, question));
  }
  RETURN_IF_ERROR(Settle(folder, asked, [&] {
    return owner.is_first ? TitleOfQuestion(run, task, witness) : Title::kVacant;
  }));
  return Curve{task,
               Cat(owner.id, "-", asked.id),
               owner.is_first ? top : JoinPath(top, "runs/" + owner.name),
               asked.is_first ? "" : "@" + asked.name,
               owner.is_first && asked.is_first,
               std::exchange(asked.is_new, false)};
}

absl::StatusOr<Curves::Claim> Curves::ClaimRun(const std::string& run, const std::string& task,
                                               const Witness& witness) {
  const std::string folder = JoinPath(ledger_.output_folder(), "ledger/runs");
  const std::string path = files_.Canonical(run);
  const std::string relative =
      std::filesystem::path(path).lexically_relative(RealPath(files_, ledger_.output_folder()));
  // As JSON holds them, which a name that is not UTF-8 needs.
  ASSIGN_OR_RETURN(
      Json record,
      ParseJson(ToJsonText(Json::Object({{"path", path}, {"relative", relative}})), run));
  ASSIGN_OR_RETURN(const auto claims, ReadClaims(files_, folder));
  const std::string first = files_.ReadFile(JoinPath(folder, "first"), 64).value_or("");
  auto found = std::ranges::find_if(
      claims, [&](const auto& one) { return one.second["path"] == record["path"]; });
  for (auto one = claims.begin(); found == claims.end() && one != claims.end(); ++one) {
    const bool is_gone = IsGone(std::string(TextOr(one->second["path"])), run);
    const bool is_beside = !relative.empty() && one->second["relative"] == record["relative"];
    if (!is_gone && !is_beside) continue;
    if ((is_gone && is_beside) ||
        CompareLastStep(run, task, one->first, one->first == first, witness)
            .value_or(Likeness())
            .same_weights)
      found = one;
  }
  Claim claim = {found != claims.end() ? found->first : NewClaimId(claims, path)};
  const std::string_view base = BaseName(path);
  claim.name = found != claims.end()
                   ? found->second["name"].as_string()
                   : Cat(IsPlainFileName(base) && base.size() < 200 ? base : "run", "-", claim.id);
  record.Set("name", claim.name);
  RETURN_IF_ERROR(
      files_.PutIfChanged(JoinPath(folder, claim.id + ".json"), ToIndentedJsonText(record)));
  return claim;
}

absl::StatusOr<Curves::Claim> Curves::ClaimQuestion(const std::string& folder,
                                                    const Question& question) {
  ASSIGN_OR_RETURN(const auto claims, ReadClaims(files_, folder));
  auto found = std::ranges::find_if(
      claims, [&](const auto& one) { return one.second["contents"] == question.contents; });
  if (found == claims.end())
    found = std::ranges::find_if(
        claims, [&](const auto& one) { return one.second["spelling"] == question.spelling; });
  Claim claim = {.is_new = found == claims.end()};
  claim.id = claim.is_new ? NewClaimId(claims, question.contents) : found->first;
  claim.name = claim.is_new ? question.label + claim.id : found->second["name"].as_string();
  const Json record = Json::Object(
      {{"spelling", question.spelling}, {"contents", question.contents}, {"name", claim.name}});
  RETURN_IF_ERROR(
      files_.PutIfChanged(JoinPath(folder, claim.id + ".json"), ToIndentedJsonText(record)));
  return claim;
}

absl::Status Curves::Settle(const std::string& folder, Claim& claim,
                            absl::FunctionRef<Title()> title) {
  if (claim.is_settled) return absl::OkStatus();
  const std::string path = JoinPath(folder, "first");
  absl::StatusOr<std::string> first = files_.ReadFile(path, 64);
  if (absl::IsNotFound(first.status())) first = "";
  RETURN_IF_ERROR(first.status());
  if (first->empty() || *first == kReserved) {
    const Title whose = title();
    ASSIGN_OR_RETURN(const auto claims, ReadClaims(files_, folder));
    const bool is_alone = whose == Title::kVacant && first->empty() && claims.size() == 1;
    if (whose == Title::kOurs || is_alone || (whose == Title::kAnothers && first->empty())) {
      first = whose == Title::kAnothers ? std::string(kReserved) : claim.id;
      RETURN_IF_ERROR(files_.PutAtomic(path, *first));
    }
  }
  claim.is_settled = !first->empty();  // Otherwise another process may be about to write it.
  claim.is_first = *first == claim.id;
  return absl::OkStatus();
}

// Nullopt if `run` has none of the steps that are stored for `run_id`, or with no curve.
std::optional<Curves::Likeness> Curves::CompareLastStep(const std::string& run,
                                                        const std::string& task,
                                                        std::string_view run_id, bool with_unowned,
                                                        const Witness& witness) {
  std::optional<Likeness> likeness;
  int64_t last_step = 0;
  const auto& entries = ledger_.Entries(task);
  for (auto newest = entries.rbegin(); newest != entries.rend(); ++newest) {
    const LedgerEntry& entry = *newest;
    if (likeness && entry.step != last_step) break;
    if (entry.curve.empty() ? !with_unowned || entry.key == kT5xKey
                            : run_id.empty() || !entry.curve.starts_with(run_id))
      continue;
    const absl::StatusOr<StoredResult> stored = ledger_.Read(entry, /*with_examples=*/false);
    const std::optional<Basis> basis =
        stored.ok() ? witness.basis_of(CheckpointInRun(run, stored->checkpoint)) : std::nullopt;
    if (!basis) continue;
    if (!likeness) likeness.emplace();
    last_step = entry.step;
    likeness->same_key_v1 |= basis->key_v1 == entry.key;
    likeness->same_weights |= basis->key_v1 == entry.key || basis->weights == stored->weights;
  }
  return likeness;
}

std::optional<LedgerEntry> Curves::LastUnowned(const std::string& task) {
  const std::vector<LedgerEntry> points =
      Curve{.task = task, .id = "none", .is_plain = true}.Points(ledger_);
  return points.empty() ? std::nullopt : std::optional(points.back());
}

Curves::Title Curves::TitleOfRun(const std::string& run, const std::string& task,
                                 const Witness& witness) {
  const std::optional<LedgerEntry> last = LastUnowned(task);
  if (!last) return Title::kVacant;
  // Its path is as it was typed, perhaps in another folder or on another machine.
  const std::string former =
      ledger_.Read(*last, /*with_examples=*/false).value_or(StoredResult()).checkpoint;
  const bool is_far = former.empty() || (IsUrl(former) && !IsUrl(run));
  const std::string home = is_far ? "" : RunOfCheckpoint(files_, former);
  const bool is_here = !is_far && !IsGone(home, run);
  bool is_ours = is_here && files_.Canonical(home) == files_.Canonical(run);
  if (!is_here) is_ours = last->key == kT5xKey || BaseName(home) == BaseName(files_.Canonical(run));
  if (!is_ours)
    is_ours = CompareLastStep(run, task, "", true, witness).value_or(Likeness()).same_key_v1;
  return is_ours ? Title::kOurs : Title::kAnothers;
}

Curves::Title Curves::TitleOfQuestion(const std::string& run, const std::string& task,
                                      const Witness& witness) {
  const std::optional<LedgerEntry> last = LastUnowned(task);
  if (!last) return Title::kVacant;
  const std::optional<Likeness> likeness = CompareLastStep(run, task, "", true, witness);
  return (likeness ? likeness->same_key_v1 : witness.is_alike(*last)) ? Title::kOurs
                                                                      : Title::kAnothers;
}

// A local run does not send us to the network.
bool Curves::IsGone(const std::string& path, const std::string& run) {
  const bool is_near = !IsUrl(path) || (IsUrl(run) && Split(path, '/')[2] == Split(run, '/')[2] &&
                                        path[0] == run[0]);
  return is_near && absl::IsNotFound(files_.Stat(path).status());
}

}  // namespace trainyard
