#include "lib/eval/ledger/stored.h"

#include <algorithm>
#include <filesystem>

#include "lib/base/hash.h"
#include "lib/eval/harness/group_means.h"
#include "lib/eval/ledger/curves.h"
#include "lib/eval/ledger/stored_groups.h"
#include "lib/io/path.h"
#include "lib/json/parse.h"
#include "lib/run/checkpoints.h"

namespace trainyard {
namespace {

struct StoredPoint {
  LedgerEntry entry;
  ResultLabel label;
  std::string run_path;  // The real one, when it was last evaluated.
  std::string curve;
};

// By spelling alone, since nothing need be there.
std::string Normalised(const std::string& path) {
  std::error_code unused;
  std::string normal =
      IsUrl(path) ? path : std::filesystem::absolute(path, unused).lexically_normal().string();
  while (normal.size() > 1 && normal.ends_with('/')) normal.pop_back();
  return normal;
}

bool IsAtOrBelow(const StoredPoint& point, const std::string& path) {
  const std::string& spelt = point.label.checkpoint;
  const std::string top = Normalised(path) + "/";
  const std::string real =
      StepInName(spelt) ? JoinPath(point.run_path, BaseName(spelt)) : point.run_path;
  return (Normalised(spelt) + "/").starts_with(top) || (real + "/").starts_with(top);
}

// Oldest first.
std::vector<Curve> CurvesOfTask(Ledger& ledger, const std::string& task) {
  const auto first_in = [&](const std::string& folder) {
    return ledger.files()
        .ReadFile(JoinPath(ledger.output_folder(), folder + "/first"), 64)
        .value_or("");
  };
  const std::string first_run = first_in("ledger/runs");
  const std::string plain =
      Cat(first_run, "-", first_in(Cat("ledger/curves/", first_run, "/", task)));
  std::vector<LedgerEntry> entries(ledger.Entries(task).begin(), ledger.Entries(task).end());
  std::ranges::stable_sort(entries, {}, &LedgerEntry::time_ns);
  std::vector<Curve> curves;
  for (const LedgerEntry& entry : entries) {
    const std::string& id = entry.curve.empty() ? plain : entry.curve;
    if (std::ranges::count(curves, id, &Curve::id) == 0)
      curves.push_back({.task = task, .id = id, .is_plain = id == plain});
  }
  return curves;
}

std::vector<StoredPoint> PointsOfTask(Ledger& ledger, const std::string& task,
                                      Diagnostics& diagnostics) {
  const auto claim = [&](const std::string& name) {
    return ReadJsonFile(ledger.files(),
                        JoinPath(ledger.output_folder(), Cat("ledger/", name, ".json")))
        .value_or(Json());
  };
  std::vector<StoredPoint> all;
  std::map<std::string, std::string> names;  // By question.
  for (const Curve& curve : CurvesOfTask(ledger, task)) {
    const std::vector<std::string_view> ids = Split(curve.id, '-');
    const Json run = claim(Cat("runs/", ids[0]));
    const Json question = claim(Cat("curves/", ids[0], "/", task, "/", ids.back()));
    const std::string own =
        names.empty() ? task : Cat(task, "@", TextOr(question["name"], curve.id));
    const std::string name = names.emplace(TextOr(question["contents"]), own).first->second;
    const std::vector<LedgerEntry> points = curve.Points(ledger);
    if (points.empty()) continue;
    const std::string measure =
        ledger.Read(std::ranges::max(points, {}, &LedgerEntry::time_ns), false)
            .value_or(StoredResult())
            .measure;
    const size_t first = all.size();
    for (const LedgerEntry& entry : points) {
      const absl::StatusOr<StoredResult> stored = ledger.Read(entry, /*with_examples=*/false);
      diagnostics.Report(stored.status());
      if (!stored.ok()) continue;
      const bool is_older = !stored->measure.empty() && stored->measure != measure;
      ResultLabel label = {
          .checkpoint = stored->checkpoint,
          .step = entry.step,
          .task = is_older ? Cat(name, "@earlier-", stored->measure.substr(0, 6)) : name,
          .origin = ResultLabel::kStored,
          .run = std::string(ids[0])};
      if (entry.step == 0 && entry.key != kT5xKey && !StepInName(label.checkpoint))
        label.step.reset();
      all.push_back({entry, label, std::string(TextOr(run["path"])), curve.id});
    }
    std::stable_partition(all.begin() + first, all.end(),
                          [](const StoredPoint& point) { return point.label.step.has_value(); });
  }
  return all;
}

// Works out the means of groups as the points of their tasks go by.
class GroupReplay {
 public:
  explicit GroupReplay(std::vector<StoredGroup> groups) : groups_(std::move(groups)) {}

  bool Has(std::string_view name, const std::string& task) const {
    return std::ranges::any_of(groups_, [&](const StoredGroup& one) {
      return one.group.name == name && one.group.tasks.contains(task);
    });
  }

  // `label` is the point's, as it was given.
  absl::Status Add(const StoredPoint& point, ResultLabel label, const Result& result,
                   const ResultTaker& take) {
    const std::string suffix = label.task.substr(point.entry.task.size());
    label.task = point.entry.task;
    for (const StoredGroup& stored : groups_) {
      const auto curve = stored.curve_of_task.find(label.task);
      if (curve == stored.curve_of_task.end() || curve->second != point.curve) continue;
      Waiting& waiting = waiting_[{&stored, point.entry.step}];
      if (waiting.suffix.empty()) waiting.suffix = suffix;
      for (auto& [whole, means] : waiting.means.Add({&stored.group, 1}, label, result)) {
        whole.task = NameOf(stored.group, whole.task + waiting.suffix);
        RETURN_IF_ERROR(take(whole, means));
      }
    }
    return absl::OkStatus();
  }

 private:
  struct Waiting {
    GroupMeans means;
    std::string suffix;  // That of the first task which has one.
  };

  // A group whose members were changed is not the same task.
  std::string NameOf(const TaskGroup& group, const std::string& name) {
    if (members_.try_emplace(name, group.tasks).first->second == group.tasks) return name;
    return Cat(name, "@", HexHash(Hash64(Join(group.tasks, ","))).substr(0, 6));
  }

  std::vector<StoredGroup> groups_;
  std::map<std::pair<const StoredGroup*, int64_t>, Waiting> waiting_;  // At each step.
  std::map<std::string, std::set<std::string>> members_;
};

}  // namespace

absl::Status ForEachStoredResult(FileSystem& files, const std::string& output_folder,
                                 const StoredChoice& choice, Diagnostics& diagnostics,
                                 const ResultTaker& take) {
  absl::StatusOr<std::vector<FileInfo>> tasks =
      files.List(JoinPath(output_folder, "ledger/results"));
  if (absl::IsNotFound(tasks.status()))
    return MissingError(output_folder, ": holds no results; name the folder that --output-dir had");
  RETURN_IF_ERROR(tasks.status());
  std::ranges::sort(*tasks, {}, &FileInfo::name);
  Ledger ledger(files, output_folder);
  GroupReplay groups(ReadStoredGroups(ledger, diagnostics));
  bool any = false;
  const auto give = [&](const StoredPoint& point, bool is_baseline) {
    ResultLabel label = point.label;
    label.is_baseline = is_baseline;
    const absl::StatusOr<StoredResult> stored = ledger.Read(point.entry, /*with_examples=*/true);
    diagnostics.Report(stored.ok() ? take(label, stored->result) : stored.status());
    if (stored.ok()) diagnostics.Report(groups.Add(point, label, stored->result, take));
    any |= !is_baseline;
  };
  for (const FileInfo& task : *tasks) {
    const auto is_task = [&](const std::string& given) {
      return given == task.name || Stem(given) == task.name || groups.Has(given, task.name) ||
             groups.Has(Stem(given), task.name);
    };
    if (!task.is_folder || (!choice.tasks.empty() && std::ranges::none_of(choice.tasks, is_task)))
      continue;
    RETURN_IF_ERROR(ledger.Refresh(task.name));
    const std::vector<StoredPoint> points = PointsOfTask(ledger, task.name, diagnostics);
    std::map<std::string, const StoredPoint*> baselines;  // Of a run, its last.
    for (const StoredPoint& point : points) {
      if (!choice.baseline.empty() && IsAtOrBelow(point, choice.baseline))
        baselines[point.label.task] = &point;
    }
    for (const auto& [name, point] : baselines) give(*point, true);
    for (const StoredPoint& point : points) {
      if (diagnostics.stopped()) return absl::OkStatus();
      if (choice.paths.empty() ||
          std::ranges::any_of(choice.paths, std::bind_front(IsAtOrBelow, point)))
        give(point, false);
    }
  }
  return any ? absl::OkStatus() : MissingError(output_folder, ": holds no such result");
}

}  // namespace trainyard
