#include "lib/launch/foresight.h"

#include <algorithm>
#include <cmath>

#include "lib/base/environment.h"
#include "lib/base/numbers.h"
#include "lib/io/path.h"
#include "lib/job/results.h"
#include "lib/launch/path_warnings.h"

namespace trainyard {
namespace {

// Allowances, not measurements.
constexpr double kMargin = 1.25, kImageSeconds = 600, kRestartSeconds = 300;
constexpr double kDownloadBytesPerSecond = 50e6, kHubBytesPerParameter = 2;

constexpr std::string_view kGatedModels[] = {"meta-llama/", "google/gemma"};

bool IsHubModel(const Job& job) {
  const std::string_view path = job[kModel.path];
  return !path.empty() && !IsUrl(path) && !IsLocalPath(path) && std::ranges::count(path, '/') < 2;
}

// Empty if the plan does not set it.
std::string_view ValueOf(const LaunchPlan& plan, std::string_view name) {
  const auto set = std::ranges::find(plan.variables, name, &NamedWord::name);
  return set == plan.variables.end() ? "" : set->value.start();
}

bool KeepsModelCache(const Job& job, const LaunchPlan& plan) {
  for (const std::string_view folder :
       {TextOr(job[kSource.config]["cache_dir"]), ValueOf(plan, "HF_HUB_CACHE"),
        ValueOf(plan, "HF_HOME"), ValueOf(plan, "XDG_CACHE_HOME"), ValueOf(plan, "HOME")}) {
    if (!folder.empty()) return plan.MountOf(folder, false) != nullptr;
  }
  return std::ranges::any_of(plan.mounts, [](const Mount& mount) {
    return mount.path.ends_with("/.cache") || mount.path.find("/huggingface") != std::string::npos;
  });
}

}  // namespace

void WarnOfShortages(const Job& job, const LaunchPlan& plan, Warnings& warnings) {
  const EstimateSummary estimate = EstimateOf(job);
  const std::string_view limit = TextOr(job[kCluster.resources]["memory"]);
  const double needed = estimate.host_bytes * static_cast<double>(plan.processes_per_node());
  if (ParseQuantity(limit).value_or(HUGE_VAL) < needed) {
    warnings.push_back(Cat("cluster.resources: the memory limit of ", limit, " is below the ",
                           HumanBytes(needed), " that the estimate gives for each node"));
  }
  const Mount* output = plan.MountOf(job[kTrain.output_dir], true);
  if (output != nullptr && output->size_bytes.value_or(HUGE_VAL) < estimate.run_bytes) {
    warnings.push_back(Cat("the volume at ", Quote(output->path), " holds ",
                           HumanBytes(output->size_bytes.value_or(0)),
                           ", and the checkpoints need ", HumanBytes(estimate.run_bytes),
                           "; save less often, or keep fewer"));
  }
}

void WarnOfDownloads(const Job& job, const LaunchPlan& plan, Warnings& warnings) {
  if (!IsHubModel(job)) return;
  const std::string id = Lower(job[kModel.path]);
  const bool is_gated =
      std::ranges::any_of(kGatedModels, [&](auto start) { return id.starts_with(start); });
  const bool may_have_token = job.Has(kCluster.secrets) || !ValueOf(plan, "HF_TOKEN").empty() ||
                              !ValueOf(plan, "HUGGING_FACE_HUB_TOKEN").empty();
  if (!plan.is_isolated) {  // A script has the user's variables, login and cache.
    if (!is_gated || may_have_token || !Variable("HF_TOKEN").empty()) return;
    return warnings.push_back(Cat(job[kModel.path],
                                  " is gated; export HF_TOKEN before the script starts, unless "
                                  "`hf auth login` has been run there"));
  }
  if (is_gated && !may_have_token) {
    warnings.push_back(Cat(job[kModel.path],
                           " is gated, and the job has no token; set HF_TOKEN in "
                           "cluster.env, or name a Secret that has it in cluster.secrets"));
  }
  if (!KeepsModelCache(job, plan)) {
    warnings.emplace_back(
        "the model cache is on no volume, so every start downloads the model again; "
        "set HF_HOME in cluster.env to a folder on one");
  }
}

std::optional<int64_t> AllowedSeconds(const Job& job, const LaunchPlan& plan) {
  const EstimateSummary estimate = EstimateOf(job);
  const double run = kMargin * estimate.slowest_total_seconds;
  if (!(run > 0 && run < 1e9)) return std::nullopt;
  const double download = IsHubModel(job) ? std::min(estimate.parameters, 1e15) *
                                                kHubBytesPerParameter / kDownloadBytesPerSecond
                                          : 0;
  // A retry does the work since the last checkpoint again. One that cannot resume, or that saves
  // only at its end, gets no more: the margins cover a failure that comes early.
  const double redone = plan.resumes && estimate.checkpoints > 1 ? run / estimate.checkpoints : 0;
  const double retry = kRestartSeconds + redone + (KeepsModelCache(job, plan) ? 0 : download);
  const double image = plan.image.empty() ? 0 : kImageSeconds;
  return std::llround(
      std::ceil(std::min(run + image + download + static_cast<double>(plan.retries) * retry, 1e9)));
}

}  // namespace trainyard
