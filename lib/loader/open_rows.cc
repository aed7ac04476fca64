// How rows of JSON lines, TFRecord and tables become samples.

#include <algorithm>
#include <cmath>

#include "lib/base/numbers.h"
#include "lib/formats/python_literal.h"
#include "lib/io/path.h"
#include "lib/io/text.h"
#include "lib/job/job.h"
#include "lib/loader/row_dataset.h"
#include "lib/text/text_template.h"

namespace trainyard {
namespace {

constexpr int32_t kIgnoredLabel = -100;
constexpr size_t kMaxRowKeys = 256;
constexpr std::string_view kIdKeys[] = {"input_ids", "tokens", "token_ids", "ids", "inputs"};
constexpr std::string_view kTextKeys[] = {"text", "content", "raw_content"};

absl::Status ToIdRow(std::string_view key, const Json::Array& numbers, std::span<int32_t> out) {
  for (size_t i = 0; i < std::min(numbers.size(), out.size()); ++i) {
    const double number =
        numbers[i].is_int() ? static_cast<double>(numbers[i].as_int()) : NumberOr(numbers[i], NAN);
    if (number != std::trunc(number))
      return InvalidError(key, "[", i, "] is ", Describe(numbers[i]), ", not a whole number");
    out[i] = static_cast<int32_t>(std::clamp<double>(number, INT32_MIN, INT32_MAX));
  }
  return absl::OkStatus();
}

bool IsIdList(const Json& value) {
  if (value.items().empty()) return value.is_array();
  const double first = NumberOr(value.items()[0], NAN);
  return first == std::trunc(first);
}

// Under these keys, a list that does not hold ids is an error and not some other field.
bool MustHoldIds(std::string_view key) {
  return key.ends_with("input_ids") || key.ends_with("labels") || key.ends_with("_mask");
}

std::string_view IdKeyOf(const Json& row) {
  const auto* key =
      std::ranges::find_if(kIdKeys, [&](std::string_view known) { return IsIdList(row[known]); });
  if (key != std::end(kIdKeys)) return *key;
  for (const auto& [name, value] : row.members()) {
    if (name.ends_with("input_ids") && value.is_array()) return name;
  }
  return "";
}

struct RowSamples {
  std::shared_ptr<const Tokenizer> tokenizer;
  std::optional<TextTemplate> text_template;
  size_t length = 0;  // 0 leaves each row as it is.
  bool packs = false;
  int32_t pad_id = 0;

  absl::Status operator()(const Json& row, Batch& batch) const {
    if (!row.is_object()) return InvalidError("the row is ", Describe(row), ", not an object");
    const std::string_view id_key = text_template ? "" : IdKeyOf(row);
    if (!id_key.empty()) return AddStoredIds(row, id_key, batch);
    std::string storage;
    ASSIGN_OR_RETURN(const std::string_view text, TextOfRow(row, storage));
    if (tokenizer == nullptr) {
      batch.texts.emplace_back(text);
      return absl::OkStatus();
    }
    thread_local std::vector<Token> ids;
    ids.clear();
    tokenizer->Encode(text, ids);
    if (const std::optional<Token> eos = tokenizer->specials().eos; eos && length > 0)
      ids.push_back(*eos);
    const size_t real = ids.size();
    if (pads()) ids.resize(length, pad_id);
    batch.CopyRow("input_ids", ids);
    if (pads()) AddMask(real, batch);
    return absl::OkStatus();
  }

  bool pads() const { return length > 0 && !packs; }

  void AddMask(size_t real, Batch& batch) const {
    const std::span<int32_t> mask = batch.AddRow("attention_mask", length);
    for (size_t i = 0; i < length; ++i) mask[i] = i < real ? 1 : 0;
  }

  absl::Status AddStoredIds(const Json& row, std::string_view id_key, Batch& batch) const {
    if (row.members().size() > kMaxRowKeys)
      return LimitError("the row has over ", kMaxRowKeys, " fields");
    for (const auto& [name, value] : row.members()) {
      const bool is_row = !value.items().empty() && (MustHoldIds(name) || IsIdList(value));
      if (name != id_key && (packs || !is_row)) continue;
      const bool is_ids = name == id_key || name.ends_with("input_ids");
      const bool padded = pads() && (is_ids || value.items().size() == row[id_key].items().size());
      const std::span<int32_t> out =
          batch.AddRow(is_ids && !name.ends_with("input_ids") ? "input_ids" : name,
                       padded ? length : value.items().size());
      if (padded)
        std::ranges::fill(out, is_ids ? pad_id : name.ends_with("labels") ? kIgnoredLabel : 0);
      RETURN_IF_ERROR(ToIdRow(name, value.items(), out));
    }
    if (pads() && row.Find("attention_mask") == nullptr) AddMask(row[id_key].items().size(), batch);
    return absl::OkStatus();
  }

  // A view of the row or of `storage`.
  absl::StatusOr<std::string_view> TextOfRow(const Json& row, std::string& storage) const {
    if (text_template) {
      ASSIGN_OR_RETURN(storage, text_template->Render(row));
      return storage;
    }
    for (const std::string_view key : kTextKeys) {
      if (row[key].is_string()) return row[key].as_string();
    }
    if (row["prompt"].is_string() && row["completion"].is_string())
      return storage = row["prompt"].as_string() + row["completion"].as_string();
    for (const Json& message : row["messages"].items())
      storage.append(TextOr(message["content"])) += '\n';
    if (row["messages"].is_array()) return storage;
    return InvalidError(
        "the row has no input_ids, text or messages; name its text with --template '{field}'");
  }
};

// Whether the first row holds ids, and not text.
bool StartsWithIds(FileSystem& files, const RowShard& shard) {
  bool has_ids = false;
  const auto dataset = NewRowDataset(files, {shard}, [&](const Json& row, Batch&) {
    has_ids = !IdKeyOf(row).empty();
    return absl::OkStatus();
  });
  Ticket ticket;
  Batch unused;
  if (dataset->Stream(0)(ticket).value_or(false)) dataset->Load(ticket, unused).IgnoreError();
  return has_ids;
}

absl::StatusOr<std::vector<RowShard>> ListRowShards(const Json& config, const Opening& opening) {
  const Json& paths = config["data_dir"];
  if (paths.items().empty()) return InvalidError("data_dir names no path");
  ASSIGN_OR_RETURN(const DataFormat kind,
                   RecogniseData(opening.store, paths.items()[0].as_string()));
  const bool by_name =
      kind == DataFormat::kJsonLines || kind == DataFormat::kTfRecord || kind == DataFormat::kTable;
  if (!by_name)
    return InvalidError(paths.items()[0].as_string(),
                        ": holds no JSON lines, TFRecord or table; try --data");
  ASSIGN_OR_RETURN(const std::vector<std::string> found,
                   ListShards(paths, opening, "such data",
                              [&](std::string_view name) { return FormatOfName(name) == kind; }));
  std::vector<RowShard> shards;
  for (const std::string& path : found) {
    // Only a file named .json may be either lines or one value.
    const bool unsure = kind != DataFormat::kTfRecord && path.find(".jsonl") == std::string::npos &&
                        found.size() > 1;
    const DataFormat own = unsure || path.ends_with(".json")
                               ? RecogniseData(opening.store, path).value_or(kind)
                               : kind;
    shards.push_back(
        {path, own == DataFormat::kJsonLines || own == DataFormat::kTable ? own : kind});
  }
  return shards;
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
  ASSIGN_OR_RETURN(std::vector<RowShard> shards, ListRowShards(config, opening));
  RowSamples samples = {.length = static_cast<size_t>(IntOr(config["max_sequence_length"], 0))};
  if (config["template"].is_string()) {
    ASSIGN_OR_RETURN(samples.text_template,
                     At("template", TextTemplate::Parse(config["template"].as_string())));
  }
  const bool is_text = samples.text_template || !StartsWithIds(opening.store, shards[0]);
  if (is_text) {
    ASSIGN_OR_RETURN(samples.tokenizer,
                     opening.tokenizer(std::string(TextOr(config["tokenizer"]))));
    if (samples.tokenizer == nullptr)
      opening.note(Cat(shards[0].path, ": text is read but not tokenised; see --tokenizer"));
  }
  if (samples.tokenizer != nullptr)
    samples.pad_id =
        samples.tokenizer->specials().pad.value_or(samples.tokenizer->specials().eos.value_or(0));
  samples.packs = samples.length > 0 && BoolOr(config["packing"], is_text) &&
                  (!is_text || samples.tokenizer != nullptr);
  plan.tokenizer = samples.tokenizer;
  plan.packed_length = samples.packs ? samples.length : 0;
  plan.is_iterable = true;
  plan.format = shards[0].format == DataFormat::kJsonLines  ? "json_lines"
                : shards[0].format == DataFormat::kTfRecord ? "tfrecord"
                                                            : "table";
  plan.parts.push_back({NewRowDataset(*plan.files, std::move(shards), std::move(samples))});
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
  plan.parts.push_back({NewRowDataset(*plan.files, std::move(shards), decode)});
  return absl::OkStatus();
}

}  // namespace trainyard
