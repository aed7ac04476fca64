#include "lib/eval/trainer_labels.h"

#include <algorithm>

#include "lib/eval/metrics/metrics.h"
#include "lib/json/write.h"

namespace trainyard {

absl::StatusOr<TrainerLabels> TrainerLabels::Create(FileSystem& files, Json settings,
                                                    const std::string& chat_template_file,
                                                    const Tokenizer& tokenizer) {
  if (!chat_template_file.empty()) settings.Set("chat_template", chat_template_file);
  SampleRules rules = SampleRules::Of(settings);
  rules.packs = false;
  const std::shared_ptr<const Tokenizer> borrowed(std::shared_ptr<void>(), &tokenizer);
  TrainerLabels labels;
  ASSIGN_OR_RETURN(labels.samples_, Samples::Create(files, std::move(rules), borrowed));
  labels.vocabulary_size_ = tokenizer.size();
  labels.fingerprint_ = HashJson(settings);
  return labels;
}

bool TrainerLabels::Suit(const Task& task) {
  const auto counts_text = [](const std::string& metric) {
    return metric.find("byte") != std::string::npos || metric.starts_with("word");
  };
  return ScoresWholeRows(task) && NeedsScores(task) && task["input"] == "{inputs}" &&
         !task.system && task["chat_template_kwargs"].is_null() &&
         std::ranges::none_of(task.metrics, counts_text);
}

absl::StatusOr<TokenSequence> TrainerLabels::Of(const Json& row) const {
  RowSamples made;
  RETURN_IF_ERROR(samples_->Make(row, made));
  if (made.samples.size() != 1 || !made.samples[0].is_plain())
    return InvalidError("the row is not one sample");
  TokenSequence& sequence = made.samples[0].sequence;
  if (made.samples[0].is_dropped || sequence.loss.empty() || sequence.loss.back().end < 2)
    return LimitError("the job's trainer leaves this row out, or gives none of it loss");
  if (std::ranges::max(sequence.ids) >= vocabulary_size_)
    return UnsupportedError("the job adds a token that the checkpoint's tokenizer lacks");
  return std::move(sequence);
}

}  // namespace trainyard
