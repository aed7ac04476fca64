// The processors whose records are rows.

#include <algorithm>
#include <set>

#include "lib/base/numbers.h"
#include "lib/formats/python_literal.h"
#include "lib/formats/table_folder.h"
#include "lib/io/path.h"
#include "lib/io/text.h"
#include "lib/job/job.h"
#include "lib/loader/row_dataset.h"
#include "lib/loader/row_samples.h"

namespace trainyard {
namespace {

constexpr int kRowsLookedAt = 64;

enum class RowKind { kIds, kText, kChat };

// By the first good row; but text is taken for chat data if a conversation soon follows.
RowKind KindOfRows(FileSystem& files, const RowShard& shard, const RowSamples& samples) {
  std::optional<RowKind> kind;
  const auto look = [&](const Json& row, Batch&) {
    if (samples.HoldsIds(row)) {
      kind = kind.value_or(RowKind::kIds);
    } else if (row.is_object()) {
      kind = samples.reader.IsConversation(row) ? RowKind::kChat : RowKind::kText;
    }
    return absl::OkStatus();
  };
  const ColumnFilter wanted = [&](std::string_view name, bool is_list_of_integers) {
    return is_list_of_integers || samples.reader.Uses(name);
  };
  const auto dataset = NewRowDataset(files, {shard}, {look, nullptr, wanted});
  TicketStream stream = dataset->Stream(0);
  Ticket ticket;
  Batch unused;
  for (int i = 0; i < kRowsLookedAt && kind.value_or(RowKind::kText) == RowKind::kText; ++i) {
    if (!stream(ticket).value_or(false)) break;
    dataset->Load(ticket, unused).IgnoreError();
  }
  return kind.value_or(RowKind::kText);
}

absl::Status AddRowShards(const std::string& given, std::string_view split, const Opening& opening,
                          std::vector<RowShard>& shards) {
  ASSIGN_OR_RETURN(const std::string path, FolderOfSplit(opening.store, given, split));
  ASSIGN_OR_RETURN(const DataFormat kind, RecogniseData(opening.store, path));
  if (kind != DataFormat::kJsonLines && kind != DataFormat::kTfRecord &&
      kind != DataFormat::kTable) {
    return InvalidError(path, ": holds no JSON lines, TFRecord or table; try --data");
  }
  std::set<std::string, std::less<>> unseen;
  if (opening.store.IsFolder(path)) {
    ASSIGN_OR_RETURN(const std::vector<std::string> names,
                     NamesOfSplit(opening.store, path, split));
    unseen.insert(names.begin(), names.end());
  }
  const auto wanted = [&](std::string_view name) {
    return unseen.erase(std::string(name)) > 0 && FormatOfName(name) == kind;
  };
  ASSIGN_OR_RETURN(const std::vector<std::string> found,
                   ListShards(Json::List({path}), opening, "such data", wanted));
  for (const std::string& name : unseen) {
    const std::string lost = JoinPath(path, name);
    const auto is_known = [&](const Fault& fault) { return fault.path == lost; };
    if (opening.faults != nullptr && std::ranges::any_of(*opening.faults, is_known)) continue;
    RETURN_IF_ERROR(opening.Tolerate("missing_shard", lost, opening.store.Stat(lost).status()));
  }
  for (const std::string& file : found) {
    // Only a file named .json may be either lines or one value.
    const bool unsure =
        file.find(".json") != std::string::npos && file.find(".jsonl") == std::string::npos;
    const DataFormat own = unsure ? RecogniseData(opening.store, file).value_or(kind) : kind;
    shards.push_back(
        {file, own == DataFormat::kJsonLines || own == DataFormat::kTable ? own : kind});
  }
  return absl::OkStatus();
}

absl::Status PrepareForText(const Json& config, RowKind kind, const std::string& path,
                            const Opening& opening, RowSamples& samples) {
  ASSIGN_OR_RETURN(samples.tokenizer, opening.tokenizer(std::string(TextOr(config["tokenizer"]))));
  if (samples.tokenizer == nullptr) {
    opening.note(Cat(path, ": text is read but not tokenised; see --tokenizer"));
    return absl::OkStatus();
  }
  const Tokenizer::Specials& specials = samples.tokenizer->specials();
  samples.pad_id = specials.pad.value_or(specials.eos.value_or(0));
  if (kind != RowKind::kChat) return absl::OkStatus();
  ASSIGN_OR_RETURN(samples.chat, ChatEncoder::Load(opening.store, *samples.tokenizer,
                                                   std::string(TextOr(config["chat_template"]))));
  if (!samples.chat->note().empty()) opening.note(Cat(path, ": ", samples.chat->note()));
  return absl::OkStatus();
}

absl::Status AddBertRow(const Json& row, bool with_next_sentence, Batch& batch) {
  constexpr std::string_view kColumns[] = {
      "input_ids",           "attention_mask",      "labels",        "masked_lm_weights",
      "masked_lm_positions", "next_sentence_label", "token_type_ids"};
  for (const std::string_view column : std::span(kColumns).first(with_next_sentence ? 7 : 5)) {
    if (!row[column].is_string()) return InvalidError("the row has no ", column);
    ASSIGN_OR_RETURN(Json cell, At(column, ParsePythonLiteral(row[column].as_string())));
    if (!cell.is_array()) cell = Json::List({cell});
    const std::string_view key = column == "masked_lm_weights" ? "masked_lm_mask" : column;
    RETURN_IF_ERROR(ToIdRow(column, cell.items(), batch.AddRow(key, cell.items().size())));
  }
  return absl::OkStatus();
}

// meta.dat has a line for each file: its name and its number of rows.
absl::Status AddListedShards(const std::string& folder, const Opening& opening,
                             std::vector<RowShard>& shards) {
  const std::string meta = JoinPath(folder, "meta.dat");
  ASSIGN_OR_RETURN(const std::string text, ReadText(opening.store, meta, 64 << 20));
  int number = 0;
  for (std::string_view line : Split(text, '\n')) {
    ++number;
    if ((line = Trim(line)).empty()) continue;
    const size_t gap = line.find_last_of(" \t");
    const std::string_view name = Trim(line.substr(0, gap));
    const int64_t rows =
        gap == std::string_view::npos ? -1 : ParseInt(line.substr(gap + 1)).value_or(-1);
    if (rows < 0 || !StaysInside(name))
      return InvalidError(meta, ":", number,
                          ": is not the name of a file in this folder and a count");
    const std::string path = JoinPath(folder, name);
    const absl::Status found = opening.store.Stat(path).status();
    RETURN_IF_ERROR(opening.Tolerate("missing_shard", path, found));
    if (found.ok()) shards.push_back({path, DataFormat::kTable, rows});
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status OpenRows(const Json& config, const Opening& opening, LoaderPlan& plan) {
  std::vector<RowShard> shards;
  for (const Json& path : config["data_dir"].items()) {
    RETURN_IF_ERROR(AddRowShards(path.as_string(), TextOr(config["split"]), opening, shards));
  }
  if (shards.empty()) return InvalidError("data_dir names no path");
  const auto samples = std::make_shared<RowSamples>();
  ASSIGN_OR_RETURN(samples->reader, RowReader::Create(config));
  samples->length = IntOr(config["max_sequence_length"], 0);
  samples->trains_on_inputs = BoolOr(config["train_on_inputs"], false);
  samples->finds_faults = opening.faults != nullptr;
  const RowKind kind = KindOfRows(opening.store, shards[0], *samples);
  if (kind != RowKind::kIds) {
    RETURN_IF_ERROR(PrepareForText(config, kind, shards[0].path, opening, *samples));
  }
  samples->packs = samples->length > 0 && BoolOr(config["packing"], kind == RowKind::kText) &&
                   (kind == RowKind::kIds || samples->tokenizer != nullptr);
  plan.tokenizer = samples->tokenizer;
  plan.packed_length = samples->packs ? samples->length : 0;
  plan.is_iterable = plan.skips_bad_rows = true;
  plan.format = shards[0].format == DataFormat::kJsonLines  ? "json_lines"
                : shards[0].format == DataFormat::kTfRecord ? "tfrecord"
                                                            : "table";
  RowDecoder decoder = {
      [samples](const Json& row, Batch& batch) { return samples->Add(row, batch); },
      [samples](const ColumnRow& row, Batch& batch) { return samples->AddInPlace(row, batch); },
      [samples, kind](std::string_view name, bool is_list_of_integers) {
        return kind == RowKind::kIds ? is_list_of_integers : samples->reader.Uses(name);
      }};
  plan.parts.push_back({NewRowDataset(*plan.files, std::move(shards), std::move(decoder))});
  return absl::OkStatus();
}

absl::Status OpenBertCsv(const Json& config, const Opening& opening, LoaderPlan& plan) {
  if (config["dynamic_mlm_scale"] == true)
    opening.note("dynamic_mlm_scale: its one number a batch is left out");
  std::vector<RowShard> shards;
  for (const Json& folder : config["data_dir"].items())
    RETURN_IF_ERROR(AddListedShards(folder.as_string(), opening, shards));
  plan.is_iterable = true;
  plan.format = "bert_csv";
  const auto decode = [with_next_sentence = config["disable_nsp"] != true](const Json& row,
                                                                           Batch& batch) {
    return AddBertRow(row, with_next_sentence, batch);
  };
  plan.parts.push_back({NewRowDataset(*plan.files, std::move(shards), {decode})});
  return absl::OkStatus();
}

}  // namespace trainyard
