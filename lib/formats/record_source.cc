#include "lib/formats/record_source.h"

#include <algorithm>

#include "lib/formats/csv.h"
#include "lib/formats/example_records.h"
#include "lib/formats/text_records.h"
#include "lib/formats/tfrecord.h"
#include "lib/io/path.h"
#include "lib/io/text.h"

namespace trainyard {
namespace {

using RecordsOrError = absl::StatusOr<std::unique_ptr<RecordSource>>;

template <RecordsOrError (*kOpen)(std::unique_ptr<ByteSource>)>
RecordsOrError OpenAsText(FileSystem& files, std::string_view path) {
  ASSIGN_OR_RETURN(std::unique_ptr<ByteSource> text, OpenText(files, path));
  return kOpen(std::move(text));
}

struct TableFormat {
  std::string_view extension;
  RecordsOrError (*open)(FileSystem&, std::string_view);
};

constexpr TableFormat kTableFormats[] = {
    {".jsonl", OpenAsText<OpenJsonRecords>}, {".ndjson", OpenAsText<OpenJsonRecords>},
    {".json", OpenAsText<OpenJsonRecords>},  {".csv", OpenAsText<OpenCsvRecords>},
    {".tsv", OpenAsText<OpenCsvRecords>},    {".txt", OpenAsText<OpenLineRecords>},
};

bool StartsWithTfRecord(FileSystem& files, std::string_view path) {
  if (files.Stat(path).value_or(FileInfo()).size_bytes < kTfRecordFramingBytes)
    return false;  // Or a pipe.
  const absl::StatusOr<std::unique_ptr<File>> file = files.Open(path);
  return file.ok() && LooksLikeTfRecord((*file)->ReadRange(0, kTfRecordFramingBytes).value_or(""));
}

RecordsOrError OpenRecordsByContent(std::unique_ptr<ByteSource> text) {
  ASSIGN_OR_RETURN(const std::string_view head, text->Peek(256));
  if (head.starts_with("PAR1") || head.starts_with("ARROW1") ||
      head.starts_with("\xFF\xFF\xFF\xFF")) {
    return UnsupportedError(text->name(), ": Parquet and Arrow are not read; export JSON lines");
  }
  if (head.find('\0') != std::string_view::npos) {
    return InvalidError(text->name(),
                        ": is not a table that we read: JSON lines, JSON, CSV, TSV, "
                        "TFRecord or plain text");
  }
  const bool is_json = Trim(head).starts_with('{') || Trim(head).starts_with('[');
  return is_json ? OpenJsonRecords(std::move(text)) : OpenLineRecords(std::move(text));
}

}  // namespace

RecordsOrError OpenRecords(FileSystem& files, std::string_view path) {
  const std::string name = Lower(BaseName(path));
  const bool packed = name.ends_with(".gz") || name.ends_with(".zst");
  const auto* format = std::ranges::find(kTableFormats, Extension(packed ? Stem(name) : name),
                                         &TableFormat::extension);
  if (format != std::end(kTableFormats)) return format->open(files, path);
  // Shards are named like train.tfrecord-00000-of-00004.
  const bool is_tfrecord =
      name.find(".tfrec") != std::string::npos || StartsWithTfRecord(files, path);
  return is_tfrecord ? OpenExampleRecords(files, path)
                     : OpenAsText<OpenRecordsByContent>(files, path);
}

}  // namespace trainyard
