// Every format of data: how it is told, and how a table of it is opened.

#include <algorithm>

#include "lib/formats/streaming/mds.h"
#include "lib/formats/table/any_case.h"
#include "lib/formats/table/column_records.h"
#include "lib/formats/table/csv.h"
#include "lib/formats/table/data_names.h"
#include "lib/formats/table/example_records.h"
#include "lib/formats/table/record_source.h"
#include "lib/formats/table/text_records.h"
#include "lib/formats/wire/tfrecord.h"
#include "lib/io/path.h"
#include "lib/io/text.h"

namespace trainyard {
namespace {

using RecordsOrError = absl::StatusOr<std::unique_ptr<RecordSource>>;

template <RecordsOrError (*kOpen)(std::unique_ptr<ByteSource>)>
RecordsOrError OpenAsText(FileSystem& files, std::string_view path, const ColumnChoice& = {}) {
  ASSIGN_OR_RETURN(std::unique_ptr<ByteSource> text, OpenText(files, path));
  return kOpen(std::move(text));
}

RecordsOrError OpenSeparated(FileSystem& files, std::string_view path, const ColumnChoice& choice) {
  return OpenCsvRecords(files, path, choice.wanted);
}

struct FormatRow {
  std::string_view extensions;
  DataFormat format;
  RecordsOrError (*open)(FileSystem&, std::string_view, const ColumnChoice&) = nullptr;
  bool (*has_mark)(std::string_view head) = nullptr;  // In its first 12 bytes.
};

constexpr FormatRow kDataFormats[] = {
    {".h5 .hdf5", DataFormat::kHdf5},
    {".idx", DataFormat::kMegatron},
    {".bin .npy", DataFormat::kFlatTokens},
    {".jsonl .ndjson", DataFormat::kJsonLines, OpenAsText<OpenJsonRecords>},
    {".json", DataFormat::kJson, OpenAsText<OpenJsonRecords>},
    {".parquet .arrow .feather", DataFormat::kColumns, OpenColumnRecords, LooksLikeColumns},
    {".csv .tsv", DataFormat::kRecords, OpenSeparated},
    {".mds", DataFormat::kMds, OpenMdsRecords},
    {".tar .tgz", DataFormat::kTar, OpenTarRecords},
    {".txt", DataFormat::kLines, OpenAsText<OpenLineRecords>},
};

// Null if there is none, as below.
const FormatRow* RowOfExtension(std::string_view path) {
  const std::string name = Lower(BaseName(path));
  const bool packed = name.ends_with(".gz") || name.ends_with(".zst") || name.ends_with(".zstd");
  const std::string_view extension =
      HasMdsName(name) ? ".mds" : Extension(packed ? Stem(name) : name);
  static constexpr FormatRow kTfRecord = {"", DataFormat::kTfRecord};
  // Shards are named like train.tfrecord-00000-of-00004, and may have an index beside them.
  const bool is_tfrecord = name.find(".tfrec") != std::string::npos;
  if (is_tfrecord && (extension == ".index" || extension == ".idx")) return nullptr;
  for (const FormatRow& row : kDataFormats) {
    if (!HasWord(row.extensions, extension)) continue;
    return packed && !IsTable(row.format) ? nullptr : &row;
  }
  return is_tfrecord ? &kTfRecord : nullptr;
}

const FormatRow* RowOfHead(std::string_view head) {
  for (const FormatRow& row : kDataFormats) {
    if (row.has_mark != nullptr && row.has_mark(head)) return &row;
  }
  return nullptr;
}

DataFormat FormatOfRow(const FormatRow* row) {
  return row != nullptr ? row->format : DataFormat::kNone;
}

// Empty for a pipe, which can be read only once.
std::string TableHead(FileSystem& files, std::string_view path) {
  if (files.Stat(path).value_or(FileInfo()).size_bytes < kTfRecordFramingBytes) return "";
  const absl::StatusOr<std::unique_ptr<File>> file = files.Open(path);
  return file.ok() ? (*file)->ReadRange(0, kTfRecordFramingBytes).value_or("") : "";
}

RecordsOrError OpenRecordsByContent(std::unique_ptr<ByteSource> text) {
  ASSIGN_OR_RETURN(const std::string_view head, text->Peek(256));
  if (LooksLikeColumns(head)) {
    return InvalidError(text->name(),
                        ": Parquet and Arrow are not read from a pipe or from within ",
                        "gzip; save the plain file first");
  }
  if (head.find('\0') != std::string_view::npos) {
    return InvalidError(text->name(), ": is not a table that we read: JSON lines, JSON, CSV, TSV, ",
                        "TFRecord, Parquet, Arrow or plain text");
  }
  const bool is_json = Trim(head).starts_with('{') || Trim(head).starts_with('[');
  return is_json ? OpenJsonRecords(std::move(text)) : OpenLineRecords(std::move(text));
}

RecordsOrError OpenAnyRecords(FileSystem& files, std::string_view path,
                              const ColumnChoice& choice) {
  const FormatRow* named = RowOfExtension(path);
  if (named != nullptr && named->open != nullptr) return named->open(files, path, choice);
  const std::string head = TableHead(files, path);
  if (const FormatRow* marked = RowOfHead(head)) return marked->open(files, path, choice);
  const bool is_tfrecord = FormatOfRow(named) == DataFormat::kTfRecord || LooksLikeTfRecord(head);
  return is_tfrecord ? OpenExampleRecords(files, path)
                     : OpenAsText<OpenRecordsByContent>(files, path);
}

}  // namespace

DataFormat FormatOfExtension(std::string_view path) { return FormatOfRow(RowOfExtension(path)); }
DataFormat FormatOfHead(std::string_view head) { return FormatOfRow(RowOfHead(head)); }

RecordsOrError OpenRecords(FileSystem& files, std::string_view path, const ColumnFilter& wanted,
                           bool takes_bytes) {
  ASSIGN_OR_RETURN(auto rows, OpenAnyRecords(files, path, {InAnyCase(wanted), takes_bytes}));
  return RespellRecords(std::move(rows), wanted);
}

}  // namespace trainyard
