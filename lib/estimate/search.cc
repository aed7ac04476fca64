#include "lib/estimate/search.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_format.h"

#include "lib/base/numbers.h"
#include "lib/estimate/candidates.h"
#include "lib/estimate/changes.h"
#include "lib/estimate/result.h"
#include "lib/job/results.h"
#include "lib/json/write.h"
#include "lib/kernels/parallel.h"
#include "lib/trainers/dialect.h"

namespace trainyard {
namespace {

constexpr double kWorthwhileGain =
    0.98;                         // A dearer offer takes no more than this share of the time.
constexpr int kMostChecked = 12;  // Of the candidates for one count of GPUs.
constexpr int64_t kShortestLastResort = 512, kUsualMaxGpus = 64;

struct Offer {
  Job job;
  Setup setup;
  double seconds = 0;  // Of the whole run if its length is known, and otherwise of a step.
  double usd_per_gpu_hour = 0, cost = 0;
};

absl::StatusOr<std::vector<const Gpu*>> GpusToTry(const SearchOptions& options, const GpuList& list,
                                                  const Gpu* own) {
  std::vector<const Gpu*> gpus;
  const bool all = std::ranges::count(options.gpus, "all") > 0;
  for (const Gpu& gpu : list.all()) {
    if (all || (options.gpus.empty() && (&gpu == own || gpu.usd_per_hour > 0)))
      gpus.push_back(&gpu);
  }
  for (const std::string& name : all ? std::vector<std::string>() : options.gpus) {
    const absl::StatusOr<const Gpu*> gpu = list.Find(name);
    if (!gpu.ok()) return UsageError("--gpu: ", StdView(gpu.status().message()));
    gpus.push_back(*gpu);
  }
  return gpus;
}

std::string DescribeLayout(const Setup& setup) {
  std::string text(kTrain.sharding.Spell(setup.sharding));
  for (const auto& [word, ways] : {std::pair(" tp", setup.layout.tensor),
                                   {" pp", setup.layout.pipeline},
                                   {" cp", setup.layout.context},
                                   {" ep", setup.layout.expert}}) {
    if (ways > 1) text += Cat(word, ways);
  }
  return text;
}

// Those who read a set-up find these in it, whether or not they were changed.
void StateSetup(const Setup& setup, Job& job) {
  const std::pair<const SettingKey*, Json> settings[] = {
      {&kTrain.gradient_checkpointing, setup.recompute != Recompute::kNone},
      {&kTrain.sharding, kTrain.sharding.Spell(setup.sharding)}};
  for (const auto& [key, value] : settings) {
    if (job.Has(*key)) continue;
    Job stated = job;
    SetPath(stated.record, key->path(), value);
    if (TrainerOf(job) == nullptr || SourceConfig(stated).ok()) job = std::move(stated);
  }
}

class Search {
 public:
  Search(const Job& job, Plan plan, Estimator& estimator)
      : job_(job),
        plan_(std::move(plan)),
        own_(plan_.setup),
        estimator_(estimator),
        freedom_(FreedomOf(job, own_)),
        global_batch_(
            std::llround(own_.global_batch > 0
                             ? own_.global_batch
                             : std::min(own_.batch * own_.accumulation, 1e9) * own_.replicas())) {
    plan_.assumptions.texts.clear();
  }

  void TryGpu(const Gpu& gpu, int64_t max_gpus) {
    Setup setup = own_;
    setup.gpu = &gpu;
    setup.nodes = 0;
    if (&gpu != own_.gpu) {
      setup.capacity_bytes = gpu.memory_bytes;
      if (!job_.Has(kCluster.network_gbit_per_node))
        setup.network_bytes_per_second = gpu.network_bytes_per_second;
      Job moved = job_;
      moved.Set(kCluster.gpu, gpu.name);
      moved.Set(kCluster.gpus, own_.gpus);
      moved.Set(kCluster.nodes, own_.node_count());
      if (const absl::Status runs = estimator_.MakePlan(moved).status(); !runs.ok()) {
        const std::string_view message = StdView(runs.message());
        setup.gpus = 0;
        return Lose(setup, "", "unsupported", std::string(message.substr(message.rfind(": ") + 2)));
      }
    }
    std::vector<Setup> layouts;
    for (setup.gpus = 1; setup.gpus <= max_gpus;
         setup.gpus += setup.gpus < gpu.per_node ? 1 : gpu.per_node) {
      const std::vector<Setup> more = LayoutsOf(setup, freedom_, global_batch_);
      layouts.insert(layouts.end(), more.begin(), more.end());
      if (more.empty())
        Lose(setup, "", "batch",
             Cat("no layout shares out the model and a batch of ", global_batch_));
    }
    std::vector<Tried> tried(layouts.size());
    ParallelFor(layouts.size(), [&](size_t index, int) {
      Plan plan = plan_;
      plan.setup = layouts[index];
      tried[index] = TryVariants(std::move(plan), freedom_, global_batch_, estimator_.constants());
    });
    for (size_t first = 0, end = 0; first < layouts.size(); first = end) {
      while (end < layouts.size() && layouts[end].gpus == layouts[first].gpus) ++end;
      Choose(std::span(layouts).subspan(first, end - first),
             std::span(tried).subspan(first, end - first));
    }
  }

  SearchResult Finish(const SearchOptions& options) {
    const bool priced =
        std::ranges::all_of(offers_, [](const Offer& offer) { return offer.usd_per_gpu_hour > 0; });
    for (Offer& offer : offers_)
      offer.cost = offer.seconds * static_cast<double>(offer.setup.gpus) *
                   (priced ? offer.usd_per_gpu_hour : 1);
    std::ranges::stable_sort(offers_, {}, &Offer::cost);
    std::vector<Offer*> front;
    for (Offer& offer : offers_) {
      if (front.empty() || offer.seconds < kWorthwhileGain * front.back()->seconds) {
        front.push_back(&offer);
      } else {
        const Setup& better = front.back()->setup;
        Lose(offer.setup, DescribeLayout(offer.setup), "beaten",
             Cat(better.gpus, " x ", better.gpu->name,
                 " costs less, and is about as fast or faster"));
      }
    }
    for (Offer* offer : front) {
      const std::string_view place = front.size() == 1        ? "best"
                                     : offer == front.front() ? "cheapest"
                                     : offer == front.back()  ? "fastest"
                                                              : "between";
      offer->job.record.Slot("search").Set("place", place);
    }
    if (options.fastest_first) std::ranges::reverse(front);
    SearchResult result;
    const size_t count = std::min(front.size(), static_cast<size_t>(options.limit));
    for (size_t i = 0; i < count; ++i) {
      Job& job = front[count == 1 ? 0 : i * (front.size() - 1) / (count - 1)]->job;
      job.record.Set("name", Cat(job_.name(), "-", i + 1));
      result.offers.push_back(std::move(job));
    }
    result.losers = std::move(losers_);
    return result;
  }

 private:
  void Lose(const Setup& setup, const std::string& layout, std::string_view reason,
            std::string why) {
    losers_.push_back(Json::Object({{"kind", "loser"},
                                    {"gpu", setup.gpu->name},
                                    {"gpus", setup.gpus > 0 ? Json(setup.gpus) : Json()},
                                    {"layout", layout.empty() ? Json() : Json(layout)},
                                    {"reason", reason},
                                    {"why", std::move(why)}}));
  }

  // nullopt if its config cannot be written, or it does not fit when it is looked at in full.
  std::optional<Offer> OfferOf(const Candidate& candidate) {
    const Json changes = ChangesBetween(job_, own_, candidate.setup);
    absl::StatusOr<Job> job = WithChanges(job_, changes);
    if (job.ok()) StateSetup(candidate.setup, *job);
    Warnings told_before;
    if (!job.ok() || !CompleteJob(*job, "", told_before).ok()) return std::nullopt;
    absl::StatusOr<Json> estimate = estimator_.Estimate(*job);
    if (!estimate.ok() || (*estimate)["fits"] != true) return std::nullopt;
    if ((*estimate)["memory"]["device_bytes"].as_double() >
        kFullestOffer * candidate.setup.capacity_bytes)
      return std::nullopt;
    const double seconds = NumberOr((*estimate)["failures"]["total_seconds"],
                                    NumberOr((*estimate)["time"]["total_seconds"],
                                             (*estimate)["speed"]["step_seconds"].as_double()));
    AttachResult(*job, kEstimateResult, *std::move(estimate));
    job->record.Set("search", Json::Object({{"changes", changes}}));
    const double price =
        NumberOr(job->Given(kCluster.usd_per_gpu_hour), candidate.setup.gpu->usd_per_hour);
    return Offer{*std::move(job), candidate.setup, seconds, price};
  }

  // Takes the fastest of the layouts of one count of GPUs.
  void Choose(std::span<const Setup> layouts, std::span<const Tried> tried) {
    std::vector<std::pair<const Candidate*, size_t>> all;
    for (size_t i = 0; i < tried.size(); ++i) {
      for (const Candidate& candidate : tried[i].fitting) all.emplace_back(&candidate, i);
    }
    std::ranges::stable_sort(all, {}, [](const auto& entry) { return entry.first->step_seconds; });
    size_t chosen = layouts.size();
    double best_seconds = HUGE_VAL;
    for (size_t i = 0; i < all.size() && chosen == layouts.size(); i += 1 + i / kMostChecked) {
      std::optional<Offer> offer = OfferOf(*all[i].first);
      if (!offer) continue;
      offers_.push_back(*std::move(offer));
      chosen = all[i].second;
      best_seconds = all[i].first->step_seconds;
    }
    for (size_t i = 0; i < layouts.size(); ++i) {
      if (i == chosen) continue;
      double seconds = HUGE_VAL;
      for (const Candidate& candidate : tried[i].fitting) {
        if (candidate.step_seconds >= best_seconds)
          seconds = std::min(seconds, candidate.step_seconds);
      }
      const std::string layout = DescribeLayout(layouts[i]);
      if (seconds < HUGE_VAL) {
        Lose(layouts[i], layout, "slower",
             absl::StrFormat("a step takes %.0f%% longer than with %s",
                             100 * (seconds / best_seconds - 1), DescribeLayout(layouts[chosen])));
      } else if (tried[i].least_bytes == HUGE_VAL) {
        Lose(layouts[i], layout, "batch", "the micro-batch does not divide its share of the batch");
      } else {
        Lose(
            layouts[i], layout, "memory",
            Cat("it needs ", HumanBytes(tried[i].least_bytes), " or more, of ",
                HumanBytes(layouts[i].capacity_bytes),
                tried[i].least_bytes < layouts[i].capacity_bytes ? ", which leaves too little slack"
                                                                 : ""));
      }
    }
  }

  const Job& job_;
  Plan plan_;
  const Setup own_;
  Estimator& estimator_;
  Freedom freedom_;
  int64_t global_batch_;
  std::vector<Offer> offers_;
  std::vector<Json> losers_;
};

absl::StatusOr<SearchResult> SearchAsItIs(const Job& job, const SearchOptions& options,
                                          Estimator& estimator) {
  ASSIGN_OR_RETURN(const Plan plan, estimator.MakePlan(job));
  ASSIGN_OR_RETURN(const std::vector<const Gpu*> gpus,
                   GpusToTry(options, estimator.gpus(), plan.setup.gpu));
  Search search(job, plan, estimator);
  for (const Gpu* gpu : gpus)
    search.TryGpu(*gpu, options.max_gpus > 0
                            ? options.max_gpus
                            : std::max(kUsualMaxGpus, job[kCluster.gpus].value_or(0)));
  return search.Finish(options);
}

// Changes to what is learned, the mildest first.
std::vector<Json> LastResorts(const Job& job, const Setup& setup) {
  std::vector<Json> resorts;
  Json so_far = Json::Object();
  const auto add_if = [&](bool applies, const SettingKey& key, Json value) {
    Json next = so_far;
    next.Set(key.path(), std::move(value));
    if (applies && WithChanges(job, next).ok()) resorts.push_back(so_far = std::move(next));
  };
  add_if(setup.dtype_bytes == 4 && setup.gpu->has_bfloat16, kTrain.torch_dtype, "bfloat16");
  const Json before_optimizer = so_far;
  add_if(setup.full() && setup.optimizer.states > 0 && setup.runtime.is_transformers(),
         kTrain.optim, "adamw_bnb_8bit");
  so_far = before_optimizer;
  add_if(setup.full(), kTrain.technique, "lora");
  add_if(setup.quantized_bytes == 0, kTrain.technique, "qlora");
  for (int64_t length = std::llround(setup.length) / 2; length >= kShortestLastResort; length /= 2)
    add_if(true, kTrain.sequence_length, length);
  return resorts;
}

}  // namespace

absl::StatusOr<SearchResult> SearchSetups(const Job& job, const SearchOptions& options,
                                          Estimator& estimator) {
  ASSIGN_OR_RETURN(SearchResult result, SearchAsItIs(job, options, estimator));
  if (!result.offers.empty()) return result;
  ASSIGN_OR_RETURN(const Plan plan, estimator.MakePlan(job));
  const auto search_with = [&](const Json& resort) -> std::optional<SearchResult> {
    const absl::StatusOr<Job> changed = WithChanges(job, resort);
    if (!changed.ok()) return std::nullopt;
    absl::StatusOr<SearchResult> found = SearchAsItIs(*changed, options, estimator);
    if (!found.ok() || found->offers.empty()) return std::nullopt;
    return *std::move(found);
  };
  for (Json resort : LastResorts(job, plan.setup)) {
    std::optional<SearchResult> found = search_with(resort);
    if (!found) continue;
    // The last change may make earlier ones needless.
    for (const SettingKey* key :
         std::initializer_list<const SettingKey*>{&kTrain.technique, &kTrain.torch_dtype}) {
      Json milder = resort;
      milder.Erase(key->path());
      if (milder == resort || milder.members().empty()) continue;
      if (auto other = search_with(milder)) found = std::move(other), resort = std::move(milder);
    }
    std::vector<std::string> words;
    for (const auto& [path, value] : resort.members())
      words.push_back(Cat(path.substr(path.find('.') + 1), "=", TextOr(value, ToJsonText(value))));
    for (Job& offer : found->offers) offer.record.Slot("search").Set("last_resort", resort);
    return SearchResult{std::move(found->offers), std::move(result.losers), Join(words, ", ")};
  }
  return result;
}

std::string CountLosers(const std::vector<Json>& losers) {
  static constexpr std::pair<std::string_view, std::string_view> kReasons[] = {
      {"memory", "too large"},
      {"slower", "slower than another layout"},
      {"beaten", "dearer and no faster"},
      {"batch", "unable to keep the batch"},
      {"unsupported", "on a GPU that lacks what the job uses"}};
  std::string text;
  for (const auto& [reason, words] : kReasons) {
    const auto count =
        std::ranges::count(losers, Json(reason), [](const Json& loser) { return loser["reason"]; });
    if (count > 0) text += Cat("  ", count, " ", words, "\n");
  }
  return text.empty() ? text : Cat("\nSet-ups that lost (--why lists them):\n", text);
}

}  // namespace trainyard
