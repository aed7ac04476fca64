#include "lib/eval/metrics/training_metrics.h"

#include <algorithm>
#include <cmath>

#include "lib/base/numbers.h"

namespace trainyard {
namespace {

// The cross-entropy against a smoothed target, less that target's own entropy.
double SmoothedCrossEntropy(const Score& score, double smoothing, double vocabulary) {
  if (smoothing == 0) return -score.log_probability;
  const double on = 1 - smoothing, off = smoothing / (vocabulary - 1);
  const double entropy = -(on * std::log(on) + smoothing * std::log(off));
  return -(on - off) * score.log_probability - off * vocabulary * score.mean_log_probability -
         entropy * static_cast<double>(score.tokens);
}

double NormalisingFactor(const Json& factor, double real_tokens, double padded_tokens) {
  if (factor == "NUM_REAL_TARGET_TOKENS") return real_tokens;
  return factor == "NUM_TOTAL_TARGET_TOKENS" ? padded_tokens : NumberOr(factor, 1);
}

}  // namespace

Json TrainingMetrics(const Task& task, std::span<const Example> examples,
                     std::span<const ScoreRequest> requests, std::span<const Answer> answers,
                     int64_t vocabulary_size, double seconds) {
  const auto score_of = [&](size_t i) { return ScoreOfTarget(examples[i], answers[i]); };
  const int64_t count = std::ssize(examples), batch = task["eval_batch_size"].as_int();
  const int64_t steps = IntOr(task["eval_steps"], CeilDiv(count, batch));
  // With eval_steps the data repeats or is cut. Without, the last batch is padded.
  const int64_t rows = task["eval_steps"].is_int() ? steps * batch : count;
  int64_t longest_target = 0, longest_input = 0;
  for (int64_t i = 0; i < count; ++i) {
    longest_target = std::max(longest_target, score_of(i).tokens);
    longest_input = std::max<int64_t>(longest_input, std::ssize(requests[i].encoder_input));
  }
  const auto target_slots =
      static_cast<double>(batch * std::max(longest_target, IntOr(task["max_new_tokens"], 0)));
  const auto input_slots = static_cast<double>(
      batch * (longest_input == 0 ? 0 : IntOr(task["max_input_tokens"], longest_input)));

  const Json& factor = task["loss_normalizing_factor"];
  const bool per_sequence = factor == "AVERAGE_PER_SEQUENCE";
  const double smoothing = task["label_smoothing"].as_double(),
               z_weight = task["z_loss"].as_double();
  double cross_entropy = 0, z_loss = 0, tokens = 0, likeliest = 0, inputs = 0;
  for (int64_t first = 0; first < rows; first += batch) {
    double batch_cross_entropy = 0, batch_z_loss = 0, batch_tokens = 0;
    for (int64_t row = first; row < std::min(first + batch, rows); ++row) {
      const Score score = score_of(row % count);
      const double weight = per_sequence ? 1 / (score.tokens + 1e-3) : 1;
      batch_cross_entropy += weight * SmoothedCrossEntropy(score, smoothing, vocabulary_size);
      batch_z_loss += weight * z_weight * score.squared_log_sum_exp;
      batch_tokens += score.tokens;
      likeliest += score.likeliest;
      inputs += requests[row % count].encoder_input.size();
    }
    const double divisor = per_sequence ? std::min(batch, rows - first)
                                        : NormalisingFactor(factor, batch_tokens, target_slots);
    cross_entropy += batch_cross_entropy / divisor;
    z_loss += batch_z_loss / divisor;
    tokens += batch_tokens;
  }

  const double loss = cross_entropy + z_loss, all_targets = target_slots * steps,
               all_inputs = input_slots * steps;
  Json metrics = Json::Object(
      {{"loss", loss / steps},
       {"z_loss", z_loss / steps},
       {"cross_ent_loss", cross_entropy / steps},
       {"loss_per_nonpadding_target_token", loss / tokens},
       {"loss_per_all_target_tokens", loss / all_targets},
       {"z_loss_per_all_target_tokens", z_loss / all_targets},
       {"cross_ent_loss_per_all_target_tokens", cross_entropy / all_targets},
       {"accuracy", likeliest / tokens},
       {"non_padding_fraction/loss_weights", tokens / all_targets},
       {"non_padding_fraction/decoder", tokens / all_targets},
       {"non_padding_fraction/overall", (tokens + inputs) / (all_targets + all_inputs)},
       {"effective_batch_size/decoder", static_cast<double>(rows) / steps},
       {"timing/seconds", seconds},
       {"timing/seqs", rows},
       {"timing/seqs_per_second", count / seconds},
       {"timing/steps_per_second", count / seconds / batch},
       {"timing/target_tokens_per_second", count / seconds * target_slots / batch}});
  if (all_inputs > 0) {
    metrics.Set("non_padding_fraction/encoder", inputs / all_inputs);
    metrics.Set("effective_batch_size/encoder", static_cast<double>(rows) / steps);
  }
  return metrics;
}

}  // namespace trainyard
