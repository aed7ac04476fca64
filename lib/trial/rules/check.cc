#include "lib/trial/rules/check.h"

#include <algorithm>

#include "lib/base/suggest.h"
#include "lib/trial/rules/curve.h"

namespace trainyard {
namespace {

std::vector<RuleKind> AllRules() {
  std::vector<RuleKind> all;
  for (const auto list : {TensorRules, LossRules, UpsetRules, RunRules}) {
    for (RuleKind& kind : list()) {
      kind.parameters.push_back({"tensor_regex", FieldType::kText});
      kind.parameters.push_back({"collection_names", FieldType::kText});
      all.push_back(std::move(kind));
    }
  }
  return all;
}

// A comma starts a new parameter only before KEY=, so that values may hold commas.
absl::StatusOr<Json> ParseRuleParameters(const RuleKind& kind, std::string_view text) {
  static const Regex next_key = *Regex::Compile(R"(,(?=\w+=))");
  std::vector<std::string_view> names;
  names.reserve(kind.parameters.size());
  for (const Field& field : kind.parameters) names.push_back(field.name);
  Json given = Json::Object();
  while (!text.empty()) {
    const std::optional<Regex::Span> comma = next_key.Find(text);
    const std::string_view pair = text.substr(0, comma ? comma->begin : text.size());
    text.remove_prefix(comma ? comma->end : text.size());
    const std::string_view key = pair.substr(0, pair.find('='));
    const Field* field = FindField(kind.parameters, key);
    if (field == nullptr) return InvalidError(NotOneOf(key, names));
    if (key == pair) return InvalidError(key, " needs =VALUE");
    Json value = pair.substr(key.size() + 1);
    RETURN_IF_ERROR(At(key, CheckField(*field, value)));
    given.Set(key, std::move(value));
  }
  return given;
}

absl::StatusOr<RuleSettings> SettingsOf(const RuleKind& kind, std::string_view parameters,
                                        bool requested) {
  RuleSettings settings = {.requested = requested};
  ASSIGN_OR_RETURN(settings.given, ParseRuleParameters(kind, parameters));
  settings.values = settings.given;
  FillDefaults(kind.parameters, settings.values);
  if (const Json& pattern = settings.given["tensor_regex"]; pattern.is_string()) {
    ASSIGN_OR_RETURN(settings.tensor_regex, GivenRegex::Compile(pattern.as_string()));
  }
  if (const Json& names = settings.given["collection_names"]; names.is_string()) {
    for (const std::string_view name : Split(names.as_string(), ','))
      settings.collection_names.emplace_back(Trim(name));
  }
  return settings;
}

}  // namespace

absl::StatusOr<std::vector<ChosenRule>> ChooseRules(const std::vector<std::string>& texts) {
  const std::vector<RuleKind> all = AllRules();
  std::vector<ChosenRule> chosen;
  std::vector<std::string_view> names;
  for (const RuleKind& kind : all) {
    names.push_back(kind.name);
    if (texts.empty() && !kind.on_request) chosen.push_back({kind, *SettingsOf(kind, "", false)});
  }
  const auto squeezed = [](std::string_view name) {
    return ReplaceAll(ReplaceAll(Lower(name), "_", ""), "-", "");
  };
  for (const std::string_view text : texts) {
    const std::string_view name = text.substr(0, text.find(':'));
    const auto kind = std::ranges::find_if(all, [&](const RuleKind& known) {
      return squeezed(known.name) == squeezed(name) ||
             squeezed(known.name) + "rule" == squeezed(name);
    });
    if (kind == all.end()) return UsageError("--rule: ", NotOneOf(name, names));
    absl::StatusOr<RuleSettings> settings =
        SettingsOf(*kind, text.substr(std::min(text.size(), name.size() + 1)), true);
    if (!settings.ok())
      return UsageError("--rule ", kind->name, ": ", StdView(settings.status().message()));
    chosen.push_back({*kind, *std::move(settings)});
  }
  return chosen;
}

Checker::Checker(Diagnostics& diagnostics, const std::vector<ChosenRule>& rules, bool following)
    : diagnostics_(diagnostics), following_(following) {
  for (const ChosenRule& chosen : rules)
    rules_.push_back({chosen.kind, chosen.kind.make(chosen.settings)});
}

absl::Status Checker::Take(const Sources& sources) {
  for (const auto& source : sources.all()) RETURN_IF_ERROR(Take(*source));
  return absl::OkStatus();
}

absl::Status Checker::Take(Source& source) {
  const auto take = [&](const std::shared_ptr<const Page>& page, std::string&) -> absl::Status {
    for (const Verdict& verdict : rules_) {
      if (page->checkpoint) verdict.rule->ObserveCheckpoint(*page);
    }
    for (const Item& item : page->items) {
      ASSIGN_OR_RETURN(Track * track, TrackOf(source, item));
      Advance(*track, item);
      const Sighting sighting(*track, HeldItem(page, &item));
      absl::Status status;
      for (const Verdict& verdict : rules_) status.Update(verdict.rule->Offer(sighting));
      // The one that is gone may be the checkpoint before, which this one was compared with.
      if (page->checkpoint && absl::IsNotFound(status)) continue;
      diagnostics_.Report(status);
    }
    return absl::OkStatus();
  };
  return source.Scan(Depth::kValues, nullptr, take);
}

void Checker::Advance(Track& track, const Item& item) {
  if (!item.step) return;
  const int64_t step = *item.step;
  if (step < track.last_step) {
    for (const Verdict& verdict : rules_) verdict.rule->Rewind(track, step);
  } else if (track.last_step != INT64_MIN && step > track.last_step) {
    const double gap = static_cast<double>(step) - static_cast<double>(track.last_step);
    track.least_gap = track.least_gap == 0 ? gap : std::min(track.least_gap, gap);
  }
  track.last_step = step;
  RunTraits& traits = *track.traits;
  traits.has_preferences |= track.role == CurveRole::kPreference;
  ScalarCurve* const shared = track.role == CurveRole::kReward         ? traits.rewards.get()
                              : track.role == CurveRole::kLearningRate ? traits.rates.get()
                              : track.role == CurveRole::kEntropy      ? traits.entropies.get()
                                                                       : nullptr;
  if (shared == nullptr) return;
  const std::optional<double> value = item.scalar();
  if (!value || !std::isfinite(*value)) return;
  traits.has_reward |= track.role == CurveRole::kReward;
  ScalarCurve& curve = *shared;
  if (curve.track == nullptr) curve.track = &track;
  if (curve.track != &track) return;
  curve.DropFrom(step);
  curve.Add(step, *value);
}

std::vector<RunEvent> Checker::Settle(const Sources& sources, bool is_final) {
  RunState state = {is_final, following_, sources.HasEnded(), 0, sources.look_seconds()};
  for (const auto& source : sources.all())
    state.last_write_seconds = std::max(state.last_write_seconds, source->last_write_seconds());
  return Settle(state);
}

std::vector<RunEvent> Checker::Settle(const RunState& state) {
  std::vector<RunEvent::Sign> signs;
  for (Verdict& verdict : rules_) {
    verdict.rule->Settle(state);
    for (Finding& finding : verdict.rule->TakeFindings()) {
      signs.push_back({&verdict.kind, std::move(finding)});
      verdict.fired = fired_ = true;
    }
  }
  return joiner_.Join(std::move(signs));
}

absl::Status Checker::CheckHadData(const Sources& sources) const {
  // That a run has ended, or has saved something, is no evidence of its health.
  const auto judged = [&](const Verdict& verdict) {
    return verdict.rule->has_data() &&
           (rules_.size() == 1 ||
            (verdict.kind.name != "stalled_training" && verdict.kind.name != "empty_checkpoint"));
  };
  if (fired_ || std::ranges::any_of(rules_, judged)) return absl::OkStatus();
  if (tracks_.empty()) return sources.NothingSelected();
  return InvalidError(sources.target().path,
                      ": no rule has data to judge; see the verb list for what is saved");
}

absl::StatusOr<Track*> Checker::TrackOf(const Source& source, const Item& item) {
  const auto known = tracks_by_key_.find(
      TrackKey(&source, AbslView(item.name), AbslView(item.run), AbslView(item.worker), item.mode));
  if (known != tracks_by_key_.end()) return known->second;
  Track& track =
      tracks_.emplace_back(Track{tracks_.size(), &source, std::string(item.name),
                                 std::string(item.run), std::string(item.worker), item.mode});
  track.is_scalar = item.count() == 1;
  track.role = track.is_scalar ? RoleOfCurve(track.name) : CurveRole::kOther;
  track.traits = &traits_[{&source, track.run}];
  if (track.traits->rates == nullptr)
    *track.traits = {false, false, std::make_shared<ScalarCurve>(), std::make_shared<ScalarCurve>(),
                     std::make_shared<ScalarCurve>()};
  for (const auto* collections : {&source.collections(), &StockCollections()}) {
    for (const Collection& collection : *collections) {
      ASSIGN_OR_RETURN(const bool holds, At(source.path(), collection.Holds(track.name)));
      if (holds) track.collections.insert(collection.name);
    }
  }
  tracks_by_key_[TrackKey(&source, track.name, track.run, track.worker, track.mode)] = &track;
  return &track;
}

}  // namespace trainyard
