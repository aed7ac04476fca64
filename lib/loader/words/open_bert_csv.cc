// ModelZoo's data for BERT in CSV files, most of whose cells are Python lists.

#include <algorithm>
#include <bit>

#include "lib/base/utf8.h"
#include "lib/json/parse.h"
#include "lib/loader/openers.h"
#include "lib/loader/words/noise.h"
#include "lib/loader/words/stages.h"
#include "lib/loader/words/vocabulary.h"

namespace trainyard {
namespace {

absl::Status AddCsvShards(const Json& config, const Opening& opening, RowDecoder::Add add,
                          LoaderPlan& plan) {
  ASSIGN_OR_RETURN(const auto listed, ReadMetaFiles(config["data_dir"], 1, opening));
  std::vector<RowShard> shards;
  shards.reserve(listed.size());
  for (const ListedFiles& file : listed)
    shards.push_back({file.paths[0], DataFormat::kRecords, file.rows});
  plan.format = "bert_csv";
  if (config["dynamic_mlm_scale"] == true)
    plan.finish = LossScale("mlm_loss_scale", "masked_lm_mask", plan.batch_size);
  return AddListedShards(std::move(shards), {std::move(add)}, config, opening, plan);
}

absl::StatusOr<std::shared_ptr<const VocabularyFile>> LoadBertVocabulary(const Json& config,
                                                                         const Opening& opening,
                                                                         LoaderPlan& plan) {
  ASSIGN_OR_RETURN(auto vocabulary, VocabularyFile::Load(opening.store, config, "vocab_file",
                                                         config["do_lower"] == true,
                                                         TextOr(config["oov_token"], "[UNK]")));
  plan.vocab_size = vocabulary->size();
  return vocabulary;
}

absl::Status TooManyTokens(size_t tokens, size_t length) {
  return InvalidError("its ", tokens, " tokens are over the max_sequence_length of ", length);
}

struct MaskedRows {
  std::shared_ptr<const VocabularyFile> vocabulary;
  TokenMasking masking;
  size_t length;
  bool whole_words, gathers, has_next_sentence;
  int64_t input_pad, label_pad, mask_pad, segment_pad;

  absl::Status operator()(const Json& row, const Ticket& ticket, Batch& batch) const {
    if (!row["tokens"].is_string()) return InvalidError("the row has no tokens");
    thread_local std::vector<int32_t> ids;
    std::vector<uint8_t> continues;
    ids.clear();
    RETURN_IF_ERROR(At("tokens", ForEachListedText(row["tokens"].as_string(), [&](auto token) {
                         ids.push_back(vocabulary->IdOf(token));
                         if (whole_words) continues.push_back(token.starts_with("##") ? 1 : 0);
                       })));
    if (has_next_sentence && ids.size() > length) return TooManyTokens(ids.size(), length);
    ids.resize(std::min(ids.size(), length));
    Random random(ticket.seed);
    const std::vector<int32_t> places = masking.Choose(ids, continues, random);
    const std::span<int32_t> inputs = AddPadded("input_ids", ids, length, input_pad, batch);
    AddOnes("attention_mask", ids.size(), length, mask_pad, batch);
    const size_t size = gathers ? masking.most : length;
    const std::span<int32_t> labels = AddPadded("labels", {}, size, gathers ? 0 : label_pad, batch),
                             mask = AddPadded("masked_lm_mask", {}, size, 0, batch);
    for (size_t i = 0; i < places.size(); ++i) {
      labels[gathers ? i : places[i]] = ids[places[i]];
      mask[gathers ? i : places[i]] = 1;
      inputs[places[i]] = masking.Replace(ids[places[i]], random);
    }
    if (gathers) AddPadded("masked_lm_positions", places, size, 0, batch);
    if (!has_next_sentence) return absl::OkStatus();
    ASSIGN_OR_RETURN(const std::vector<int32_t> segments, ListedIntegers(row, "segment_ids"));
    ASSIGN_OR_RETURN(const std::vector<int32_t> is_random, ListedIntegers(row, "is_random_next"));
    AddPadded("token_type_ids", segments, length, segment_pad, batch);
    AddPadded("next_sentence_label", is_random, 1, 0, batch);
    return absl::OkStatus();
  }
};

}  // namespace

absl::Status OpenBertCsv(const Json& config, const Opening& opening, LoaderPlan& plan) {
  static constexpr std::string_view kColumns[] = {
      "input_ids",           "attention_mask",      "labels",        "masked_lm_weights",
      "masked_lm_positions", "next_sentence_label", "token_type_ids"};
  const auto add = [columns = std::span(kColumns).first(config["disable_nsp"] == true ? 5 : 7)](
                       const Json& row, const Ticket&, Batch& batch) -> absl::Status {
    for (const std::string_view column : columns) {
      ASSIGN_OR_RETURN(const std::vector<int32_t> values, ListedIntegers(row, column));
      batch.CopyRow(column == "masked_lm_weights" ? "masked_lm_mask" : column, values);
    }
    return absl::OkStatus();
  };
  return AddCsvShards(config, opening, add, plan);
}

absl::Status OpenBertMasked(const Json& config, const Opening& opening, LoaderPlan& plan) {
  ASSIGN_OR_RETURN(const auto vocabulary, LoadBertVocabulary(config, opening, plan));
  TokenMasking masking = {config["masked_lm_prob"].as_double(),
                          static_cast<size_t>(config["max_predictions_per_seq"].as_int()),
                          vocabulary->IdOf(TextOr(config["mask_token"])), vocabulary->size()};
  std::vector<int32_t>& excluded = masking.excluded_ids;
  for (const Json& token : config["exclude_from_masking"].items())
    excluded.push_back(vocabulary->IdOf(token.as_string()));
  std::ranges::sort(excluded);
  excluded.erase(std::unique(excluded.begin(), excluded.end()), excluded.end());
  const MaskedRows rows = {.vocabulary = vocabulary,
                           .masking = masking,
                           .length = static_cast<size_t>(config["max_sequence_length"].as_int()),
                           .whole_words = config["mask_whole_word"] == true,
                           .gathers = config["gather_mlm_labels"] == true,
                           .has_next_sentence = config["disable_nsp"] != true,
                           .input_pad = config["input_pad_id"].as_int(),
                           .label_pad = config["labels_pad_id"].as_int(),
                           .mask_pad = config["attn_mask_pad_id"].as_int(),
                           .segment_pad = config["segment_pad_id"].as_int()};
  return AddCsvShards(config, opening, rows, plan);
}

// Its four columns go by their order, and not by their names.
absl::Status OpenBertSummaries(const Json& config, const Opening& opening, LoaderPlan& plan) {
  ASSIGN_OR_RETURN(const auto vocabulary, LoadBertVocabulary(config, opening, plan));
  const auto add = [pad = static_cast<int32_t>(IntOr(config["pad_id"], vocabulary->IdOf("[PAD]"))),
                    length = config["max_sequence_length"].as_int(),
                    sentences = config["max_cls_tokens"].as_int()](const Json& row, const Ticket&,
                                                                   Batch& batch) -> absl::Status {
    if (row.members().size() != 4)
      return InvalidError("the row must have ids, labels, segments and the places of sentences");
    std::vector<int32_t> cells[4];
    for (size_t i = 0; i < 4; ++i) {
      ASSIGN_OR_RETURN(cells[i], ListedIntegers(row, row.members()[i].first));
    }
    const auto mark = [pad](std::span<const int32_t> values, int32_t yes, std::span<int32_t> out) {
      std::ranges::transform(values, out.begin(), [&](int32_t id) { return id != pad ? yes : 0; });
    };
    const std::span<int32_t> ids = AddPadded("input_ids", cells[0], length, pad, batch);
    AddPadded("token_type_ids", cells[2], length, pad, batch);
    mark(ids, 1, batch.AddRow("attention_mask", length));
    AddPadded("labels", cells[1], sentences, pad, batch);
    const std::span<int32_t> places = AddPadded("cls_indices", cells[3], sentences, pad, batch);
    mark(places, std::bit_cast<int32_t>(1.F),
         batch.AddArray("cls_weights", sentences, {sentences}, true));
    return absl::OkStatus();
  };
  return AddCsvShards(config, opening, add, plan);
}

absl::Status OpenBertTagged(const Json& config, const Opening& opening, LoaderPlan& plan) {
  ASSIGN_OR_RETURN(const auto vocabulary, LoadBertVocabulary(config, opening, plan));
  ASSIGN_OR_RETURN(const std::string path, AliasedPath(config, "label_vocab_file"));
  ASSIGN_OR_RETURN(const Json numbers, ReadJsonFile(opening.store, path));
  const auto pad = [&](std::string_view key) {
    return IntOr(config[key], vocabulary->IdOf("[PAD]"));
  };
  const auto add = [vocabulary, numbers, input_pad = pad("input_pad_id"),
                    label_pad = pad("labels_pad_id"), mask_pad = pad("attn_mask_pad_id"),
                    length = static_cast<size_t>(config["max_sequence_length"].as_int()),
                    counts_padding = config["include_padding_in_loss"] == true](
                       const Json& row, const Ticket&, Batch& batch) -> absl::Status {
    if (!row["tokens"].is_string() || !row["labels"].is_string())
      return InvalidError("the row lacks tokens or labels");
    const std::vector<int32_t> ids = IdsOfWords(*vocabulary, row["tokens"].as_string());
    if (ids.size() > length) return TooManyTokens(ids.size(), length);
    std::vector<int32_t> labels;
    std::string_view rest = row["labels"].as_string();
    for (std::string_view name = TakePythonWord(rest); !name.empty(); name = TakePythonWord(rest)) {
      if (!numbers[name].is_int())
        return InvalidError("the label ", Quote(name), " is not in label_vocab_file");
      labels.push_back(numbers[name].as_int());
    }
    if (labels.size() != ids.size())
      return InvalidError("it has ", labels.size(), " labels for ", ids.size(), " tokens");
    AddPadded("input_ids", ids, length, input_pad, batch);
    AddOnes("attention_mask", ids.size(), length, mask_pad, batch);
    AddOnes("loss_mask", ids.size(), length, counts_padding ? 1 : mask_pad, batch);
    AddPadded("token_type_ids", {}, length, 0, batch);
    AddPadded("labels", labels, length, label_pad, batch);
    return absl::OkStatus();
  };
  return AddCsvShards(config, opening, add, plan);
}

}  // namespace trainyard
