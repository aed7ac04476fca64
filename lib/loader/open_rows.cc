// The processors whose records are rows.

#include <algorithm>
#include <set>

#include "lib/formats/streaming/mds_index.h"
#include "lib/formats/table/split_slice.h"
#include "lib/formats/table/table_folder.h"
#include "lib/io/path.h"
#include "lib/loader/held_out.h"
#include "lib/loader/images/row_images.h"
#include "lib/loader/openers.h"
#include "lib/loader/row_dataset.h"
#include "lib/loader/wording.h"
#include "lib/samples/samples.h"

namespace trainyard {
namespace {

constexpr int kRowsLookedAt = 64;

struct FirstRows {
  enum Kind { kUnread, kIds, kText, kChat } kind = kUnread;
  Json row;  // The one that told.
};

ColumnFilter NamesInUse(const RowReader& reader) {
  return [&reader](std::string_view name, bool) {
    return reader.Uses(name) || std::ranges::count(kIdKeys, name) > 0 || name == "labels" ||
           name == "attention_mask";
  };
}

// By the first good row; but text is taken for chat data if a conversation soon follows.
FirstRows LookAtRows(FileSystem& files, const RowShard& shard, const Samples& samples) {
  FirstRows first;
  const auto look = [&](const Json& row, const Ticket&, Batch&) {
    if (samples.HoldsIds(row)) {
      if (first.kind == FirstRows::kUnread) first.kind = FirstRows::kIds;
    } else if (row.is_object()) {
      first =
          samples.IsPlainText(row) ? FirstRows{FirstRows::kText} : FirstRows{FirstRows::kChat, row};
    }
    return absl::OkStatus();
  };
  const ColumnFilter wanted = [&](std::string_view name, bool is_list_of_integers) {
    return is_list_of_integers || samples.UsesField(name, false);
  };
  int looks = 0;
  ForFirstRows(files, shard, {.add = look, .wanted = wanted, .names = NamesInUse(samples.reader())},
               [&] {
                 return ++looks <= kRowsLookedAt && first.kind != FirstRows::kIds &&
                        first.kind != FirstRows::kChat;
               });
  return first;
}

// `check` also holds each shard to the size and hash that the index lists.
absl::Status AddMdsShards(const std::string& folder, const std::vector<MdsShard>& listed,
                          const Opening& opening, std::vector<RowShard>& shards) {
  for (const MdsShard& shard : listed) {
    const std::string path = JoinPath(folder, shard.name);
    const absl::Status status = opening.faults != nullptr
                                    ? VerifyMdsShard(opening.store, path, shard)
                                    : opening.store.Stat(path).status();
    RETURN_IF_ERROR(
        opening.Tolerate(IsBadChecksum(status) ? "bad_checksum" : "index_mismatch", path, status));
    if (!absl::IsNotFound(status)) shards.push_back({path, DataFormat::kMds, shard.samples});
  }
  return absl::OkStatus();
}

absl::Status AddRowShards(const std::string& given, std::string_view split, const Opening& opening,
                          std::vector<RowShard>& shards) {
  ASSIGN_OR_RETURN(const std::string path, FolderOfSplit(opening.store, given, split));
  if (const absl::Status found = opening.store.Stat(path).status(); !found.ok() && !shards.empty())
    return opening.Tolerate("missing_shard", path, found);
  ASSIGN_OR_RETURN(const DataFormat kind, RecogniseData(opening.store, path));
  if (!IsTable(kind)) {
    return InvalidError(path, ": holds no JSON lines, TFRecord or table; try --data");
  }
  std::set<std::string, std::less<>> unseen;
  if (opening.store.IsFolder(path)) {
    ASSIGN_OR_RETURN(const SplitFiles listed, FilesOfSplit(opening.store, path, split));
    if (!listed.listed.empty()) return AddMdsShards(path, listed.listed, opening, shards);
    unseen.insert(listed.names.begin(), listed.names.end());
    for (const std::string& note : listed.notes) opening.note(note);
  }
  const auto wanted = [&](std::string_view name) { return unseen.erase(std::string(name)) > 0; };
  ASSIGN_OR_RETURN(const std::vector<std::string> found,
                   ListShards(Json::List({path}), opening, "such data", wanted));
  for (const std::string& name : unseen) {
    const std::string lost = JoinPath(path, name);
    const auto is_known = [&](const Fault& fault) { return fault.path == lost; };
    if (opening.faults != nullptr && std::ranges::any_of(*opening.faults, is_known)) continue;
    RETURN_IF_ERROR(opening.Tolerate("missing_shard", lost, opening.store.Stat(lost).status()));
  }
  for (const std::string& file : found) {
    const DataFormat own = file == path ? kind : FormatOfExtension(file);
    // A file named .json may be either lines or one value.
    shards.push_back(
        {file, own == DataFormat::kJson ? RecogniseData(opening.store, file).value_or(own) : own});
  }
  return absl::OkStatus();
}

uint64_t CountRows(FileSystem& files, const RowShard& shard, const RowDecoder& decoder,
                   uint64_t most) {
  const auto dataset = NewRowDataset(files, {shard}, decoder);
  const TicketStream stream = dataset->Stream(0);
  uint64_t rows = 0;
  for (Ticket ticket; rows < most && stream(ticket).value_or(true);) ++rows;
  return rows;
}

// Keeps those of the split's slice, up to max_samples. The rows are counted now, so that the same
// ones are kept in whatever order the shards are read.
absl::Status KeepChosenRows(FileSystem& files, const Json& config, const RowDecoder& decoder,
                            std::vector<RowShard>& shards) {
  const auto count_all = [&] {
    uint64_t rows = 0;
    for (const RowShard& shard : shards) rows += CountRows(files, shard, decoder, UINT64_MAX);
    return rows;
  };
  ASSIGN_OR_RETURN(RowRange left, RowsOfSlice(SplitOf(config), count_all));
  if (const Json& most = config["max_samples"]; most.is_int())
    left.end = std::min<uint64_t>(left.end, left.first + most.as_int());
  for (size_t i = 0; i < shards.size() && (left.first > 0 || left.end < UINT64_MAX); ++i) {
    const uint64_t rows =
        i + 1 < shards.size() ? CountRows(files, shards[i], decoder, left.end) : 0;
    shards[i].chosen = left;
    if (rows == left.end) shards.resize(i + 1);
    left = {left.first - std::min(left.first, rows), left.end - (left.end < UINT64_MAX ? rows : 0)};
  }
  return absl::OkStatus();
}

// With no job to say so, plain text is packed. Stored ids need no tokenizer.
absl::StatusOr<std::unique_ptr<Samples>> SamplesFor(const Json& config, const FirstRows& first,
                                                    const std::string& path, const Opening& opening,
                                                    bool has_images) {
  SampleRules rules = SampleRules::Of(config);
  rules.finds_faults = opening.faults != nullptr;
  absl::StatusOr<std::shared_ptr<const Tokenizer>> tokenizer = nullptr;
  if (first.kind != FirstRows::kIds || rules.is_for_job)
    tokenizer = opening.tokenizer(std::string(TextOr(config["tokenizer"])));
  if (first.kind == FirstRows::kIds && !tokenizer.ok()) tokenizer = nullptr;
  RETURN_IF_ERROR(tokenizer.status());
  const bool is_text = first.kind == FirstRows::kText || first.kind == FirstRows::kUnread;
  if (!rules.is_for_job) rules.packs = rules.length > 0 && BoolOr(config["packing"], is_text);
  if (has_images) rules.packs = rules.is_for_job = false;  // Each row stays with its image.
  if (first.kind != FirstRows::kIds && *tokenizer == nullptr) {
    if (first.kind != FirstRows::kUnread)
      opening.note(Cat(path, ": text is read but not tokenised; see --tokenizer"));
    rules.packs = rules.is_for_job = false;
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Samples> samples,
                   Samples::Create(opening.store, std::move(rules), *tokenizer));
  for (const std::string& note : samples->notes()) opening.note(Cat(path, ": ", note));
  if (!samples->UsesTemplate(first.row)) return samples;
  ASSIGN_OR_RETURN(const std::string_view note, samples->TemplateNote());
  if (!note.empty()) opening.note(Cat(path, ": ", note));
  return samples;
}

RowDecoder DecoderOf(const std::shared_ptr<std::shared_ptr<const Samples>>& holder,
                     FirstRows::Kind kind) {
  return {.add =
              [holder, kind](const Json& row, const Ticket&, Batch& batch) {
                const Samples& samples = **holder;
                if (samples.rules().finds_faults) batch.wording = WordingOf(samples.reader(), row);
                return samples.Add(row, kind == FirstRows::kChat, batch);
              },
          .add_in_place = [holder](const ColumnRow& row,
                                   Batch& batch) { return (*holder)->AddInPlace(row, batch); },
          .wanted =
              [holder, kind](std::string_view name, bool is_list_of_integers) {
                return kind == FirstRows::kIds ? is_list_of_integers
                                               : (*holder)->UsesField(name, false);
              },
          .names = [holder](std::string_view name,
                            bool) { return NamesInUse((*holder)->reader())(name, false); }};
}

}  // namespace

absl::Status OpenRows(const Json& config, const Opening& opening, LoaderPlan& plan) {
  std::vector<RowShard> shards;
  for (const Json& path : config["data_dir"].items()) {
    RETURN_IF_ERROR(AddRowShards(path.as_string(), WithoutSlice(SplitOf(config)), opening, shards));
  }
  if (shards.empty()) {  // `check` has been told of each that is missing.
    plan.parts.push_back({NewRowDataset(*plan.files, {}, {})});
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(std::shared_ptr<const Samples> made,
                   Samples::Create(opening.store, SampleRules::Of(config), nullptr));
  const FirstRows first = LookAtRows(opening.store, shards[0], *made);
  // Whether rows have images decides how their text is made, so the decoder is given that later.
  const auto holder = std::make_shared<std::shared_ptr<const Samples>>(made);
  RowDecoder decoder = DecoderOf(holder, first.kind);
  const auto has_sample = [&](const Json& row) {
    std::string storage;
    return made->reader().is_told() || made->HoldsIds(row) ||
           made->reader().Text(row, storage).ok();
  };
  ASSIGN_OR_RETURN(const bool has_only_images,
                   AddRowImages(config, shards[0], opening, has_sample, decoder, plan));
  if (!has_only_images) {
    ASSIGN_OR_RETURN(*holder, SamplesFor(config, first, shards[0].path, opening, plan.has_images));
  }
  const std::shared_ptr<const Samples> samples = *holder;
  plan.tokenizer = samples->tokenizer();
  if (samples->has_batcher() && !plan.has_images)
    plan.new_batcher = [samples](size_t shares) { return samples->NewBatcher(shares); };
  plan.is_iterable = plan.skips_bad_rows = true;
  plan.shifts_labels = samples->rules().is_for_job;
  plan.format = shards[0].format == DataFormat::kJsonLines  ? "json_lines"
                : shards[0].format == DataFormat::kTfRecord ? "tfrecord"
                : shards[0].format == DataFormat::kMds      ? "mds"
                : shards[0].format == DataFormat::kTar      ? "webdataset"
                                                            : "table";
  RETURN_IF_ERROR(KeepChosenRows(opening.store, config, decoder, shards));
  plan.parts.push_back({NewRowDataset(*plan.files, std::move(shards), std::move(decoder))});
  const SampleRules& rules = samples->rules();
  if (rules.hold_out.size == 0 || !rules.is_for_job) return absl::OkStatus();
  if (rules.finds_faults) plan.hold_out = rules.hold_out;
  if (plan.new_batcher)
    plan.parts.back().dataset =
        WithoutHeldOut(std::move(plan.parts.back().dataset), rules.hold_out);
  return absl::OkStatus();
}

}  // namespace trainyard
