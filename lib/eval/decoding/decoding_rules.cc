#include "lib/eval/decoding/decoding_rules.h"

#include <algorithm>
#include <cmath>

#include "lib/arch/models.h"
#include "lib/io/path.h"
#include "lib/json/parse.h"
#include "lib/json/paths.h"

namespace trainyard {
namespace {

// The keys that bear on what is written, each with the value that changes nothing.
const Json& NeutralGenerationSettings() {
  static const Json neutral = *ParseJson(R"({
    "repetition_penalty":1, "encoder_repetition_penalty":1, "no_repeat_ngram_size":0,
    "encoder_no_repeat_ngram_size":0, "min_length":0, "min_new_tokens":null, "sequence_bias":[],
    "bad_words_ids":[], "forced_bos_token_id":null, "forced_eos_token_id":null,
    "suppress_tokens":[], "begin_suppress_tokens":[], "exponential_decay_length_penalty":null,
    "max_length":20, "max_new_tokens":null, "max_time":null, "stop_strings":[],
    "do_sample":false, "temperature":1, "top_k":50, "top_p":1, "min_p":0, "top_h":null,
    "typical_p":1, "epsilon_cutoff":0, "eta_cutoff":0, "num_beams":1, "length_penalty":1,
    "early_stopping":false, "num_beam_groups":1, "diversity_penalty":0, "num_return_sequences":1,
    "renormalize_logits":false, "remove_invalid_values":false, "token_healing":false,
    "guidance_scale":1, "watermarking_config":null, "penalty_alpha":0, "dola_layers":null,
    "constraints":[], "force_words_ids":[]})",
                                         "");
  return neutral;
}

// Those that we read elsewhere, and those that say how to compute or what to return.
bool LeavesTextAlone(std::string_view key) {
  constexpr std::string_view kParts[] = {"_token_id",
                                         "output_",
                                         "return_dict",
                                         "cache",
                                         "compile",
                                         "assistant",
                                         "transformers_version",
                                         "low_memory",
                                         "prefill_chunk",
                                         "continuous_batching",
                                         "prompt_lookup",
                                         "max_matching_ngram",
                                         "target_lookbehind",
                                         "speculation",
                                         "use_mtp",
                                         "trust_remote_code",
                                         "attn_implementation"};
  return key.starts_with('_') || std::ranges::any_of(kParts, [&](std::string_view part) {
           return key.find(part) != std::string_view::npos;
         });
}

class RuleReader {
 public:
  RuleReader(DecodingRules& rules, int64_t vocabulary) : rules_(rules), vocabulary_(vocabulary) {}

  // False if it is not a key that we follow.
  bool Read(std::string_view key, const Json& value) {
    if (key == "repetition_penalty") {
      rules_.repetition_penalty = static_cast<float>(Factor(value));
    } else if (key == "encoder_repetition_penalty") {
      rules_.encoder_repetition_penalty = static_cast<float>(Factor(value));
    } else if (key == "no_repeat_ngram_size") {
      rules_.no_repeat_ngram_size = Count(value);
    } else if (key == "encoder_no_repeat_ngram_size") {
      rules_.encoder_no_repeat_ngram_size = Count(value);
    } else if (key == "min_length") {
      rules_.min_length = Count(value);
    } else if (key == "min_new_tokens") {
      rules_.min_new_tokens = Count(value);
    } else if (key == "forced_bos_token_id") {
      rules_.forced_bos = Tokens(value);
    } else if (key == "forced_eos_token_id") {
      rules_.forced_eos = Tokens(value);
    } else if (key == "suppress_tokens") {
      rules_.suppressed = Tokens(value);
    } else if (key == "begin_suppress_tokens") {
      rules_.suppressed_first = Tokens(value);
    } else if (key == "bad_words_ids") {
      for (const Json& word : List(value)) rules_.bad_words.push_back(Tokens(word));
    } else if (key == "sequence_bias") {
      for (const Json& pair : List(value)) ReadBias(pair);
    } else if (key == "exponential_decay_length_penalty") {
      if (!Expect(value.items().size() == 2, "a start and a factor")) return true;
      rules_.decay_start = Count(value.items()[0]);
      rules_.decay_factor = Factor(value.items()[1]);
    } else {
      return false;
    }
    return true;
  }

  std::string_view lack() const { return lack_; }  // What a bad value should have been.

 private:
  bool Expect(bool holds, std::string_view wanted) {
    if (!holds) lack_ = wanted;
    return holds;
  }
  double Factor(const Json& value) {
    const double factor = NumberOr(value, 0);
    return Expect(factor > 1e-9 && factor < 1e9, "a number above 0") ? factor : 1;
  }
  size_t Count(const Json& value) {
    return Expect(IntOr(value, -1) >= 0, "a whole number, 0 or more") ? value.as_int() : 0;
  }
  const Json::Array& List(const Json& value) {
    Expect(value.is_array(), "a list");
    return value.items();
  }
  std::vector<Token> Tokens(const Json& value) {
    std::vector<Token> tokens;
    for (const Json& id : AsList(value)) {
      if (Expect(IntOr(id, -1) >= 0 && id.as_int() < vocabulary_, "ids of the model's tokens"))
        tokens.push_back(static_cast<Token>(id.as_int()));
    }
    Expect(!tokens.empty(), "ids of the model's tokens");
    return tokens;
  }
  void ReadBias(const Json& pair) {
    if (Expect(pair.items().size() == 2 && pair.items()[1].is_number(), "a list of [ids, bias]")) {
      rules_.sequence_bias.push_back(
          {Tokens(pair.items()[0]), static_cast<float>(pair.items()[1].as_double())});
    }
  }

  DecodingRules& rules_;
  int64_t vocabulary_;
  std::string_view lack_;
};

bool EndsWithTokens(std::span<const Token> text, std::span<const Token> end) {
  return text.size() >= end.size() && std::ranges::equal(text.last(end.size()), end);
}

void PenaliseTokens(std::span<const Token> tokens, float penalty, std::span<float> scores) {
  if (penalty == 1) return;
  std::vector<bool> is_done(scores.size());
  for (const Token token : tokens) {
    if (is_done[token]) continue;
    is_done[token] = true;
    scores[token] = scores[token] < 0 ? scores[token] * penalty : scores[token] / penalty;
  }
}

// Rules out each token that would make `text` end with an n-gram of `source`.
void BanNgrams(std::span<const Token> source, std::span<const Token> text, size_t size,
               std::span<float> scores) {
  for (size_t i = 0; size > 0 && i + size <= source.size(); ++i) {
    if (EndsWithTokens(text, source.subspan(i, size - 1))) scores[source[i + size - 1]] = -INFINITY;
  }
}

void SetScores(std::span<const Token> tokens, float score, std::span<float> scores) {
  for (const size_t token : tokens) {
    if (token < scores.size()) scores[token] = score;
  }
}

void ForceTokens(std::span<const Token> tokens, std::span<float> scores) {
  if (!tokens.empty()) std::ranges::fill(scores, -INFINITY);
  SetScores(tokens, 0, scores);
}

}  // namespace

absl::StatusOr<DecodingRules> ParseDecodingRules(const Json& settings, int64_t vocabulary,
                                                 std::string_view name) {
  DecodingRules rules;
  RuleReader reader(rules, vocabulary);
  for (const auto& [key, value] : settings.members()) {
    const Json* neutral = NeutralGenerationSettings().Find(key);
    if (value.is_null() || (neutral != nullptr ? value == *neutral : LeavesTextAlone(key)))
      continue;
    if (!reader.Read(key, value)) {
      rules.ignored.push_back(Printable(key));
    } else if (reader.lack().empty()) {
      rules.followed.Set(key, value);
    } else {
      return InvalidError(name, ": ", key, " should be ", reader.lack());
    }
  }
  return rules;
}

absl::StatusOr<DecodingRules> ReadDecodingRules(FileSystem& files, const std::string& folder,
                                                int64_t vocabulary) {
  const std::string own = JoinPath(folder, "generation_config.json");
  const std::string file = files.IsFile(own) ? own : ConfigFileIn(folder);
  if (!files.IsFile(file)) return DecodingRules();
  ASSIGN_OR_RETURN(Json settings, ReadConfigFile(files, file));
  if (file != own) {
    std::erase_if(settings.mutable_members(), [](const Json::Member& member) {
      return NeutralGenerationSettings().Find(member.first) == nullptr;
    });
  }
  return ParseDecodingRules(settings, vocabulary, file);
}

std::string NoteOfIgnoredRules(std::span<const std::string> keys) {
  if (keys.empty()) return "";
  return Cat("generation_config.json: not followed: ", Join(keys, ", "),
             "; the task and the options say how to decode");
}

void ApplyDecodingRules(const DecodingRules& rules, const TextSoFar& text,
                        std::span<float> scores) {
  std::vector<Token> all(text.given.begin(), text.given.end());
  all.insert(all.end(), text.written.begin(), text.written.end());
  const size_t written = text.written.size();
  const auto is_next = [&](std::span<const Token> word) {
    return EndsWithTokens(all, word.first(word.size() - 1));
  };
  for (const DecodingRules::Bias& bias : rules.sequence_bias) {
    if (is_next(bias.tokens)) scores[bias.tokens.back()] += bias.amount;
  }
  PenaliseTokens(text.prompt, 1 / rules.encoder_repetition_penalty, scores);
  PenaliseTokens(all, rules.repetition_penalty, scores);
  BanNgrams(all, all, rules.no_repeat_ngram_size, scores);
  BanNgrams(text.prompt, all, rules.encoder_no_repeat_ngram_size, scores);
  for (const std::vector<Token>& word : rules.bad_words) {
    const bool is_end = word.size() == 1 && std::ranges::count(text.end_tokens, word[0]) > 0;
    if (!is_end && is_next(word)) scores[word.back()] = -INFINITY;
  }
  if (rules.min_new_tokens ? written < *rules.min_new_tokens : all.size() < rules.min_length)
    SetScores(text.end_tokens, -INFINITY, scores);
  if (all.size() == 1) ForceTokens(rules.forced_bos, scores);
  if (written + 1 == text.max_new_tokens) ForceTokens(rules.forced_eos, scores);
  for (const size_t end : text.end_tokens) {
    if (written <= rules.decay_start || end >= scores.size() || !std::isfinite(scores[end]))
      continue;
    const double growth = std::pow(rules.decay_factor, written - rules.decay_start) - 1;
    scores[end] += std::abs(scores[end]) * static_cast<float>(std::min(growth, 1e30));
  }
  SetScores(rules.suppressed, -INFINITY, scores);
  if (written == (text.given.size() == 1 && !rules.forced_bos.empty() ? 1 : 0))
    SetScores(rules.suppressed_first, -INFINITY, scores);
}

}  // namespace trainyard
