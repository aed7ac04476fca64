#include "lib/samples/rules.h"

#include <algorithm>

#include "lib/job/gpus.h"

namespace trainyard {
namespace {

// TRL pads for the sake of cuDNN's attention, which PyTorch takes at compute capability 9 and 10.
bool PadsForCudnn(const Job& job, const GpuList* gpus) {
  static const GpuList built_in;
  const absl::StatusOr<const Gpu*> gpu =
      (gpus != nullptr ? *gpus : built_in).Find(job[kCluster.gpu]);
  return job[kTrain.attn_implementation] == "sdpa" && gpu.ok() && (*gpu)->capability >= 9 &&
         (*gpu)->capability < 11;
}

}  // namespace

SampleRules SampleRules::Of(const Json& settings) {
  SampleRules rules = {
      .data = DataSetOf(settings),
      .objective = std::string(TextOr(settings["objective"])),
      .chat_template = std::string(TextOr(settings["chat_template"])),
      .chat_template_kwargs = settings["chat_template_kwargs"],
      .length = static_cast<size_t>(IntOr(settings["max_sequence_length"], 0)),
      .trains_on_inputs = BoolOr(settings["train_on_inputs"], false),
      .is_for_job = !settings["sequence_fill"].is_null() || !settings["preparation"].is_null()};
  const std::string_view fill = TextOr(settings["sequence_fill"], "variable");
  rules.packs = rules.length > 0 && (BoolOr(settings["packing"], false) || fill == "packed");
  rules.is_row_by_row = settings["row_by_row"] == true;
  rules.batches.capacity = rules.length;
  rules.batches.rows = IntOr(settings["batch_size"], 1);
  if (fill == "padded" || fill == "truncated_full") rules.batches.least_length = rules.length;
  rules.hold_out = {.size = rules.data.val_set_size};
  return rules;
}

Json SampleSettingsOf(const Job& job, const DataSet& data, const GpuList* gpus) {
  Json settings =
      Json::Object({{"template", data.text_template},
                    {"format", data.format},
                    {"fields", data.fields},
                    {"max_samples", data.max_samples},
                    {"val_set_size", data.val_set_size > 0 ? Json(data.val_set_size) : Json()},
                    {"preparation", data.preparation},
                    {"chat_template", job.Given(kModel.chat_template)},
                    {"chat_template_kwargs", job[kData.chat_template_kwargs]},
                    {"train_on_inputs", job.Given(kData.train_on_inputs)},
                    {"objective", job.Given(kTrain.objective)},
                    {"max_sequence_length", job.Given(kTrain.sequence_length)},
                    {"batch_size", job[kTrain.batch_size]},
                    {"packing", job[kTrain.packing]},
                    {"sequence_fill", kTrain.sequence_fill.Spell(job[kTrain.sequence_fill])}});
  if (data.preparation["pad_to_multiple_of"] == "auto" && PadsForCudnn(job, gpus))
    settings.Slot("preparation").Set("pad_to_multiple_of", 128);
  std::erase_if(settings.mutable_members(),
                [](const Json::Member& member) { return member.second.is_null(); });
  return settings;
}

}  // namespace trainyard
