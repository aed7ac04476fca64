#include "lib/loader/recognise.h"

#include <algorithm>

#include "lib/base/regex.h"
#include "lib/formats/column_records.h"
#include "lib/formats/hdf5.h"
#include "lib/formats/npy.h"
#include "lib/formats/table_folder.h"
#include "lib/formats/tf_example.h"
#include "lib/formats/tfrecord.h"
#include "lib/formats/token_files.h"
#include "lib/io/path.h"
#include "lib/io/text.h"
#include "lib/job/job.h"
#include "lib/json/parse.h"

namespace trainyard {
namespace {

constexpr uint64_t kPieceTokens = 2048;

// JSON lines are told from one JSON value by a first line that is a whole object, with no list of
// rows.
absl::StatusOr<DataFormat> RecogniseText(FileSystem& files, const std::string& path,
                                         DataFormat by_name) {
  ASSIGN_OR_RETURN(const std::unique_ptr<ByteSource> text, OpenText(files, path));
  const std::string_view head = Trim(text->Peek(1 << 16).value_or(""));
  if (head.starts_with('[')) return DataFormat::kTable;
  if (!head.starts_with('{')) return by_name;
  const size_t line_end = head.find_first_of("\r\n");
  const bool named_as_lines =
      path.find(".jsonl") != std::string::npos || path.find(".ndjson") != std::string::npos;
  if (named_as_lines ||
      (line_end != std::string_view::npos && ParseJson(head.substr(0, line_end), path).ok()))
    return DataFormat::kJsonLines;
  return DataFormat::kTable;
}

absl::StatusOr<DataFormat> RecogniseFile(FileSystem& files, const std::string& path) {
  ASSIGN_OR_RETURN(const std::unique_ptr<File> file, files.Open(path));
  ASSIGN_OR_RETURN(const std::string head,
                   file->ReadRange(0, std::min<uint64_t>(64, file->size_bytes())));
  const DataFormat by_name = FormatOfName(BaseName(path));
  if (LooksLikeHdf5(head)) return DataFormat::kHdf5;
  if (LooksLikeColumns(head) && by_name != DataFormat::kFlatTokens) return DataFormat::kTable;
  if (LooksLikeNpy(head)) return DataFormat::kFlatTokens;
  if (LooksLikeMegatronIndex(head)) return DataFormat::kMegatron;
  if (path.ends_with(".bin") && files.IsFile(path.substr(0, path.size() - 3) + "idx"))
    return DataFormat::kMegatron;
  if (const auto records = OpenTfRecordBytes(files, path);
      records.ok() && LooksLikeTfRecord((*records)->Peek(12).value_or(""))) {
    return DataFormat::kTfRecord;
  }
  if (by_name != DataFormat::kJsonLines && by_name != DataFormat::kNone) return by_name;
  return RecogniseText(files, path, by_name);
}

}  // namespace

DataFormat FormatOfName(std::string_view name) {
  static const std::pair<DataFormat, Regex> patterns[] = {

      {DataFormat::kHdf5, *Regex::Compile(R"(\.(h5|hdf5)$)")},
      {DataFormat::kMegatron, *Regex::Compile(R"(\.idx$)")},
      {DataFormat::kTfRecord, *Regex::Compile(R"(\.(tfrecords?|tfrec)(?!.*\.index$))")},
      {DataFormat::kJsonLines, *Regex::Compile(R"((?i)\.(jsonl|ndjson|json)(\.gz|\.zstd?)?$)")},
      {DataFormat::kFlatTokens, *Regex::Compile(R"(\.(bin|npy)$)")},
      {DataFormat::kTable,
       *Regex::Compile(R"((?i)\.(csv|tsv|txt|parquet|arrow|feather)(\.gz|\.zstd?)?$)")}};
  if (IsAboutData(name)) return DataFormat::kNone;
  for (const auto& [format, pattern] : patterns) {
    if (pattern.FoundIn(name)) return format;
  }
  return DataFormat::kNone;
}

absl::StatusOr<DataFormat> RecogniseData(FileSystem& files, const std::string& path) {
  if (files.IsFile(path + ".idx"))
    return DataFormat::kMegatron;  // Megatron names data by a prefix.
  if (!files.IsFolder(path)) return RecogniseFile(files, path);
  ASSIGN_OR_RETURN(const std::vector<FileInfo> entries, files.List(path));
  if (entries.empty()) return MissingError(path, ": the folder is empty");
  DataFormat likeliest = DataFormat::kNone;
  for (const FileInfo& entry : entries) {
    if (!entry.is_folder && !entry.name.starts_with('.'))
      likeliest = std::min(likeliest, FormatOfName(entry.name));
  }
  return likeliest;
}

std::unique_ptr<Dataset> WindowsOf(std::vector<ArrayShard> shards, const Json& config,
                                   const Opening& opening) {
  const Json& length = config["max_sequence_length"];
  if (length.is_int()) return NewTokenWindows(std::move(shards), length.as_int(), true);
  if (!shards.empty()) {
    opening.note(Cat(shards[0].path, ": has no rows or documents, so it is read in pieces of ",
                     kPieceTokens, " tokens; see --sequence-length"));
  }
  return NewTokenWindows(std::move(shards), kPieceTokens, false);
}

absl::Status OpenRecognised(const Json& config, const Opening& opening, LoaderPlan& plan) {
  if (config["data_dir"].items().empty()) return InvalidError("data_dir names no path");
  const std::string& path = config["data_dir"].items()[0].as_string();
  ASSIGN_OR_RETURN(const std::string inner,
                   FolderOfSplit(opening.store, path, TextOr(config["split"])));
  ASSIGN_OR_RETURN(const DataFormat format, RecogniseData(opening.store, inner));
  const bool has_rows = format == DataFormat::kTfRecord || format == DataFormat::kJsonLines ||
                        format == DataFormat::kTable;
  if (format == DataFormat::kNone || (inner != path && !has_rows)) {
    return InvalidError(path,
                        ": holds no HDF5, Megatron, token, TFRecord, JSON or table data; time its "
                        "own loader with --exec");
  }
  return (format == DataFormat::kHdf5         ? OpenHdf5Map
          : format == DataFormat::kMegatron   ? OpenMegatron
          : format == DataFormat::kFlatTokens ? OpenFlatTokens
                                              : OpenRows)(config, opening, plan);
}

}  // namespace trainyard
