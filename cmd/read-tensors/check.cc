// The verb `check`.

#include "cmd/read-tensors/live_view.h"
#include "cmd/read-tensors/verbs.h"
#include "lib/io/subprocess.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

absl::Status RunOnFinding(const std::vector<std::string>& command, const Json& finding) {
  std::string message = Cat(TextOr(finding["rule"]), " in ", TextOr(finding["path"]));
  if (finding["name"].is_string()) message += Cat(", ", finding["name"].as_string());
  if (finding["step"].is_int()) message += Cat(", step ", finding["step"].as_int());
  message += Cat(": ", TextOr(finding["problem"]));
  ASSIGN_OR_RETURN(const std::unique_ptr<Subprocess> process,
                   Subprocess::Start(SubstituteItem(command, Printable(message)),
                                     {.variables = {{"TRAINYARD_FINDING", ToJsonText(finding)}},
                                      .output_to_stderr = true}));
  return process->Wait();
}

// What the checks of all targets share.
struct Checking {
  Context& context;
  const TensorOptions& options;
  std::vector<ChosenRule> rules;
  LiveView view;
  std::list<RunGauge> gauges;
};

class CheckPrinter : public Consumer {
 public:
  CheckPrinter(Checking& all, const Target& target)
      : all_(all),
        context_(all.context),
        target_(target),
        checker_(all.context, all.rules, all.options.follow.follow) {
    if (all.options.follow.follow && all.view.is_shown())
      gauge_ = &all.gauges.emplace_back(context_.files(), target);
  }

  absl::Status Take(const Sources& sources) override {
    RETURN_IF_ERROR(checker_.Take(sources));
    if (gauge_ != nullptr) RETURN_IF_ERROR(gauge_->Take(sources));
    return all_.options.follow.follow ? PrintFindings(sources, false) : absl::OkStatus();
  }

  absl::Status Finish(const Sources& sources) override {
    all_.view.Erase();
    RETURN_IF_ERROR(PrintFindings(sources, true));
    std::vector<Json> rules;
    for (const Checker::Verdict& verdict : checker_.verdicts()) {
      const char* status = verdict.fired              ? "fired"
                           : verdict.rule->has_data() ? "passed"
                                                      : "no_data";
      Json record = Json::Object({{"kind", "rule"},
                                  {"rule", verdict.kind.name},
                                  {"status", status},
                                  {"path", target_.path}});
      if (!target_.job.empty()) record.Set("job", target_.job);
      rules.push_back(std::move(record));
    }
    RETURN_IF_ERROR(WriteRules(context_.out(), rules));
    return checker_.CheckHadData(sources);
  }

  bool wants_more() const override { return !checker_.has_fired() || all_.options.keep_going; }

 private:
  absl::Status PrintFindings(const Sources& sources, bool is_final) {
    for (const RunEvent& event : checker_.Settle(sources, is_final)) {
      context_.SayNo();
      all_.view.Erase();
      Json record = FindingRecord(event, target_);
      if (!target_.job.empty()) record.Set("job", target_.job);
      RETURN_IF_ERROR(context_.out().Write(record));
      if (!all_.options.on_finding) continue;
      RETURN_IF_ERROR(context_.out().Flush());
      if (const absl::Status ran = RunOnFinding(context_.arguments().exec, record); !ran.ok())
        context_.Warn(Cat("--on-finding: ", ran.message()));
    }
    return absl::OkStatus();
  }

  Checking& all_;
  Context& context_;
  const Target& target_;
  Checker checker_;
  RunGauge* gauge_ = nullptr;
};

}  // namespace

Json FindingRecord(const RunEvent& event, const Target& target) {
  const auto& [rule, finding] = event.main;
  const Track* track = finding.track;
  Json record = Json::Object({{"kind", "finding"},
                              {"rule", rule->name},
                              {"path", track != nullptr ? track->source->path() : target.path},
                              {"name", track != nullptr ? Json(track->name) : Json()},
                              {"step", finding.step}});
  if (track != nullptr && !track->run.empty()) record.Set("run", track->run);
  if (track != nullptr && track->mode != Mode::kNone) record.Set("mode", ModeName(track->mode));
  if (track != nullptr && !track->worker.empty()) record.Set("worker", track->worker);
  record.Set("problem", finding.problem);
  record.Set("advice", rule->advice);
  Json::Array also;
  for (const RunEvent::Sign& sign : event.others) {
    also.push_back(Json::Object({{"rule", sign.rule->name},
                                 {"name", sign.finding.track->name},
                                 {"step", sign.finding.step}}));
  }
  if (!also.empty()) record.Set("also", std::move(also));
  return record;
}

absl::Status Check(Context& context, const TensorOptions& options,
                   const std::vector<Target>& targets) {
  Checking all = {context, options};
  ASSIGN_OR_RETURN(all.rules, ChooseRules(options.rules));
  FollowOptions follow = options.follow;
  follow.before_pause = [&] {
    context.Report(context.out().Flush());
    std::string text;
    for (RunGauge& gauge : all.gauges) text += gauge.Text(all.view.columns());
    all.view.Draw(text);
  };
  Consume(context.files(), context, targets, follow,
          [&](const Target& target) { return std::make_unique<CheckPrinter>(all, target); });
  return absl::OkStatus();
}

}  // namespace trainyard
