#include "lib/estimate/estimator.h"

#include <algorithm>

#include "lib/arch/hub_cache.h"
#include "lib/arch/models.h"
#include "lib/base/hash.h"
#include "lib/estimate/conflicts.h"
#include "lib/estimate/result.h"
#include "lib/io/path.h"
#include "lib/job/results.h"
#include "lib/json/parse.h"
#include "lib/json/write.h"
#include "lib/json/yaml.h"
#include "lib/trainers/job_splits.h"
#include "lib/trainers/trainer.h"

namespace trainyard {
namespace {

constexpr size_t kMaxRemembered = 256;

Setup WithLength(Setup setup, double length) {
  if (setup.model().kind != ModelKind::kEncoderDecoder) setup.target_length = length;
  setup.length = length;
  return setup;
}

}  // namespace

Setup Plan::Widest() const { return workload ? WithLength(setup, workload->longest) : setup; }
Setup Plan::Typical() const { return workload ? WithLength(setup, workload->width) : setup; }

Prediction Plan::Predict(const Constants& constants) const {
  const Step widest = BuildStep(Widest());
  const bool is_typical = !workload || workload->width == workload->longest;
  return {PredictMemory(widest, constants),
          PredictSpeed(is_typical ? WorkOf(widest) : WorkOf(BuildStep(Typical())), constants)};
}

absl::StatusOr<std::unique_ptr<Estimator>> Estimator::Create(FileSystem& files,
                                                             Diagnostics& diagnostics,
                                                             const EstimatorOptions& options) {
  std::unique_ptr<Estimator> estimator(new Estimator(files, diagnostics, options));
  for (const std::string& path : options.gpu_files) {
    RETURN_IF_ERROR(estimator->gpus_.AddFile(files, path));
  }
  if (const std::string& path = options.calibration_file; !path.empty()) {
    ASSIGN_OR_RETURN(const Json record, ReadJsonFile(files, path, kMaxConfigBytes));
    ASSIGN_OR_RETURN(estimator->constants_, ParseCalibration(record, path));
  }
  RETURN_IF_ERROR(estimator->learned_.Load());
  return estimator;
}

absl::StatusOr<std::shared_ptr<const Network>> Estimator::FindNetwork(const Job& job,
                                                                      const Json& section,
                                                                      const Tuning& tuning) {
  const Runtime* runtime = RuntimeOf(job);
  const bool peft_names = runtime != nullptr && runtime->is_transformers();
  uint64_t key = 0;
  for (const bool flag : {peft_names, tuning.adapts, tuning.stacks_experts,
                          tuning.names_linear_layers, tuning.freezes_vision, tuning.scores})
    key = 2 * key + (flag ? 1 : 0);
  for (const Json* part : {&section, &tuning.modules, &tuning.parameters, &tuning.saved})
    key = HashJson(*part, key);
  if (const auto known = networks_.find(key); known != networks_.end()) return known->second;

  ASSIGN_OR_RETURN(FoundModel model, At(job.place(), FindModel(files_, hub_cache_, section)));
  const auto network =
      std::make_shared<Network>(Network{std::move(model.spec), {}, std::move(model.folder)});
  absl::StatusOr<Census> census = TakeCensus(network->model, tuning);
  if (!census.ok() && !peft_names) {  // Other frameworks have their own names for the modules.
    Tuning widest = tuning;
    widest.modules = Json::List({"all-linear"});
    ASSIGN_OR_RETURN(census, TakeCensus(network->model, widest));
    for (const Json& name : tuning.modules.items()) census->unmatched.push_back(name.as_string());
  }
  if (!census.ok()) return At(job.PlaceOf(kTrain.lora_target_modules), census.status());
  network->census = *std::move(census);
  if (networks_.size() >= kMaxRemembered) networks_.clear();
  return networks_[key] = network;
}

// Gives no samples, and a note, for data that is not here.
absl::StatusOr<TokenCount> Estimator::ReadData(const Job& job, const Network& network) {
  const std::vector<SplitOfData> splits = TrainingSplits(job);
  for (const auto& [data_set, split] : splits) {
    const std::string& path = data_set.path;
    const bool is_arrays = HoldsTokenArrays(files_, path);
    if (!is_arrays && files_.Stat(path).ok()) continue;
    const std::string fact =
        Cat(Quote(path), is_arrays ? " is not a table" : " is not on this machine");
    if (BenchedTokens(job) == 0) {
      const std::string note =
          Cat(job.PlaceOf(kData.path), ": ", fact,
              job[kTrain.max_steps] > 0 ? "; to count its tokens, " : "; for time and cost, ",
              is_arrays || IsUrl(path) ? "run bench-loader first" : "name a local file",
              " or set data.tokens");
      if (std::exchange(last_missing_, path) != path) diagnostics_.Note(note);
    }
    return TokenCount{
        .notes = {Cat("the data set ", fact, ", so every sequence is taken as full")}};
  }
  const std::string named(job[kModel.tokenizer]);
  const std::string folder =
      named.empty() ? network.folder : LocalOrCached(files_, hub_cache_, named);
  absl::StatusOr<std::unique_ptr<Tokenizer>> tokenizer =
      folder.empty() ? MissingError("no tokenizer") : LoadTokenizer(files_, folder);
  if (!tokenizer.ok() && !absl::IsNotFound(tokenizer.status()) &&
      !absl::IsUnimplemented(tokenizer.status())) {
    return tokenizer.status();
  }
  const Counting counting = {tokenizer.ok() ? std::move(*tokenizer) : nullptr, job, gpus_};
  TokenCount count;
  for (const auto& [data_set, split] : splits) {
    RETURN_IF_ERROR(CountTokens(files_, data_set, split, counting, count));
    if (data_set.note) count.notes.push_back(*data_set.note);
  }
  for (const absl::Status& problem : count.problems) diagnostics_.Report(At(job.place(), problem));
  std::ranges::sort(count.notes);
  count.notes.erase(std::unique(count.notes.begin(), count.notes.end()), count.notes.end());
  if (!tokenizer.ok()) {
    count.notes.emplace_back("text has 3.6 characters to a token");
    diagnostics_.Note(Cat(job.place(), ": ", StdView(tokenizer.status().message()),
                          ", so tokens are reckoned from characters; to count them, give --fetch "
                          "or set model.tokenizer"));
  }
  if (count.bad_rows > 0)
    count.notes.push_back(Cat("bad rows left out of the data: ", count.bad_rows));
  if (count.bad_rows > std::ssize(count.problems)) {
    diagnostics_.Note(Cat(job.place(), ": ", count.bad_rows - count.problems.size(),
                          " more bad rows are not shown; `bench-loader check` lists them"));
  }
  return count;
}

absl::Status Estimator::FindWorkload(const Job& job, Plan& plan) {
  if (const std::optional<int64_t> tokens = job[kData.tokens]) {
    plan.workload = WorkloadOfTokens(*tokens, plan.setup);
  } else if (job.Has(kData.contract) && files_.IsFile(job[kData.contract])) {
    const std::string_view path = job[kData.contract];
    ASSIGN_OR_RETURN(const Json contract, ReadJsonFile(files_, path, kMaxConfigBytes));
    ASSIGN_OR_RETURN(plan.workload, At(path, WorkloadOfContract(contract, job[kData.text_template],
                                                                plan.setup, FillOf(job))));
  } else if (job.Has(kData.path) || !job[kData.datasets].items().empty()) {
    const uint64_t key =
        Hash64(job[kModel.tokenizer], Hash64(plan.network->folder, HashCounting(job, gpus_)));
    if (!data_sets_.contains(key)) {
      ASSIGN_OR_RETURN(TokenCount count, ReadData(job, *plan.network));
      if (data_sets_.size() >= kMaxRemembered) data_sets_.clear();
      data_sets_[key] = std::move(count);
    }
    const TokenCount& count = data_sets_[key];
    for (const std::string& note : count.notes) plan.assumptions.Add(note);
    for (const std::string_view unread : UnreadDataKeys(job)) {
      plan.assumptions.Add(Cat(unread, " is not applied to the count of tokens"));
    }
    if (!count.samples.lengths.empty())
      plan.workload = WorkloadOfSamples(count.samples, plan.setup, FillOf(job));
  } else if (job.Has(kData.contract)) {
    return MissingError("data.contract: ", Quote(job[kData.contract]), " is no file");
  }
  if (const int64_t tokens = BenchedTokens(job); !plan.workload && tokens > 0) {
    plan.workload = WorkloadOfTokens(tokens, plan.setup);
  }
  return absl::OkStatus();
}

absl::StatusOr<Plan> Estimator::MakePlan(const Job& job) {
  Plan plan;
  plan.assumptions.texts.reserve(16);
  ASSIGN_OR_RETURN(plan.network, FindNetwork(job, job.record[kModel.name], TuningOf(job)));
  if (job.Has(kModel.teacher) && job[kTrain.objective] == "distill") {
    const absl::StatusOr<std::shared_ptr<const Network>> teacher =
        FindNetwork(job, job[kModel.teacher], {});
    plan.teacher = teacher.value_or(nullptr);
    if (!teacher.ok() && !absl::IsNotFound(teacher.status())) return teacher.status();
    if (!teacher.ok())
      diagnostics_.Note(Cat(StdView(teacher.status().message()), "; it is the teacher"));
  }
  ASSIGN_OR_RETURN(plan.setup,
                   ReadSetup(job, *plan.network, plan.teacher.get(), gpus_, plan.assumptions));
  if (const absl::Status status = FindWorkload(job, plan); !status.ok())
    return At(job.place(), status);
  if (plan.workload && plan.workload->width < plan.workload->longest) plan.setup.padded = true;
  if (plan.setup.gpus == 0) {
    plan.setup.gpus = FewestGpus(plan.Widest(), constants_);
    plan.setup.ShareGlobalBatch();
    plan.assumptions.Add("gpus is the fewest that fit, if any count does");
  }
  if (plan.setup.node_count() > 1 && !job.Has(kCluster.network_gbit_per_node))
    plan.assumptions.Add(
        Cat("network_gbit_per_node is ", plan.setup.network_bytes_per_second * 8 / 1e9));
  return plan;
}

absl::StatusOr<Prediction> Estimator::Predict(const Job& job, Plan& plan) {
  Prediction prediction = plan.Predict(constants_);
  const absl::Status status = learned_.Apply(job, plan.Widest(), prediction, plan.assumptions);
  if (!status.ok()) return At(job.place(), status);
  return prediction;
}

absl::StatusOr<Json> Estimator::Estimate(const Job& job) {
  ASSIGN_OR_RETURN(Plan plan, MakePlan(job));
  ASSIGN_OR_RETURN(const Prediction prediction, Predict(job, plan));
  for (const std::string& warning : CheckLengths(job, plan.setup)) diagnostics_.Warn(warning);
  return EstimateSection(job, std::move(plan), prediction);
}

}  // namespace trainyard
