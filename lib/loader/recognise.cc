#include "lib/loader/recognise.h"

#include <algorithm>

#include "lib/formats/checkpoint/hdf5.h"
#include "lib/formats/checkpoint/npy.h"
#include "lib/formats/checkpoint/token_files.h"
#include "lib/formats/image/image.h"
#include "lib/formats/table/split_slice.h"
#include "lib/formats/table/table_folder.h"
#include "lib/formats/table/tf_example.h"
#include "lib/formats/wire/tfrecord.h"
#include "lib/io/path.h"
#include "lib/io/text.h"
#include "lib/json/parse.h"
#include "lib/loader/images/class_folders.h"

namespace trainyard {
namespace {

constexpr uint64_t kPieceTokens = 2048;

// JSON lines are told from one JSON value by a first line that is a whole object, with no list of
// rows.
absl::StatusOr<DataFormat> RecogniseText(FileSystem& files, const std::string& path,
                                         DataFormat by_name) {
  ASSIGN_OR_RETURN(const std::unique_ptr<ByteSource> text, OpenText(files, path));
  const std::string_view head = Trim(text->Peek(1 << 16).value_or(""));
  if (head.starts_with('[')) return DataFormat::kJson;
  if (!head.starts_with('{')) return by_name;
  const size_t line_end = head.find_first_of("\r\n");
  if (by_name == DataFormat::kJsonLines ||
      (line_end != std::string_view::npos && ParseJson(head.substr(0, line_end), path).ok()))
    return DataFormat::kJsonLines;
  return DataFormat::kJson;
}

absl::StatusOr<DataFormat> RecogniseFile(FileSystem& files, const std::string& path) {
  ASSIGN_OR_RETURN(const std::unique_ptr<File> file, files.Open(path));
  ASSIGN_OR_RETURN(const std::string head,
                   file->ReadRange(0, std::min<uint64_t>(64, file->size_bytes())));
  const DataFormat by_name = FormatOfExtension(path);
  if (LooksLikeHdf5(head)) return DataFormat::kHdf5;
  if (HasImageName(path)) return DataFormat::kImages;
  if (by_name == DataFormat::kMds || by_name == DataFormat::kTar) return by_name;
  const DataFormat table = FormatOfHead(head);
  if (table != DataFormat::kNone && by_name != DataFormat::kFlatTokens) return table;
  if (LooksLikeNpy(head)) return DataFormat::kFlatTokens;
  if (LooksLikeMegatronIndex(head)) return DataFormat::kMegatron;
  if (path.ends_with(".bin") && files.IsFile(path.substr(0, path.size() - 3) + "idx"))
    return DataFormat::kMegatron;
  if (const auto records = OpenTfRecordBytes(files, path);
      records.ok() && LooksLikeTfRecord((*records)->Peek(12).value_or(""))) {
    return DataFormat::kTfRecord;
  }
  const bool may_be_json = by_name == DataFormat::kJsonLines || by_name == DataFormat::kJson ||
                           by_name == DataFormat::kNone;
  return may_be_json ? RecogniseText(files, path, by_name) : by_name;
}

bool LooksLikeHubId(FileSystem& files, std::string_view path) {
  return std::ranges::count(path, '/') == 1 && !path.starts_with('/') &&
         FormatOfExtension(path) == DataFormat::kNone && !files.IsFolder(DirName(path));
}

// Such as a hub repository's configurations, or the MDS folders that several writers leave.
std::optional<std::string> FirstFolderOfData(FileSystem& files, const std::string& path) {
  for (const FileInfo& entry : files.ListOrEmpty(path)) {
    if (!entry.is_folder || entry.name.starts_with('.')) continue;
    std::string inner = JoinPath(path, entry.name);
    if (RecogniseData(files, inner).value_or(DataFormat::kNone) != DataFormat::kNone) return inner;
  }
  return std::nullopt;
}

absl::StatusOr<DataOpener*> OpenerOf(FileSystem& files, const std::string& path,
                                     std::string_view split) {
  ASSIGN_OR_RETURN(const std::string inner, FolderOfSplit(files, path, split));
  ASSIGN_OR_RETURN(const DataFormat format, RecogniseData(files, inner));
  if (IsTable(format)) return OpenRows;
  const auto* opener = std::ranges::find(kOpeners, std::optional(format), &NamedOpener::recognised);
  if (opener == std::end(kOpeners) || (inner != path && format != DataFormat::kImages)) {
    if (const auto example = FirstFolderOfData(files, format == DataFormat::kNone ? inner : path)) {
      return InvalidError(path, ": has its data in folders such as ", *example,
                          "; name each that is wanted");
    }
    return InvalidError(
        path,
        ": holds no HDF5, Megatron, token, TFRecord, JSON, table or image data; time its "
        "own loader with --exec");
  }
  return opener->open;
}

}  // namespace

absl::StatusOr<DataFormat> RecogniseData(FileSystem& files, const std::string& path) {
  if (files.IsFile(path + ".idx"))
    return DataFormat::kMegatron;  // Megatron names data by a prefix.
  if (const absl::Status found = files.Stat(path).status();
      absl::IsNotFound(found) && LooksLikeHubId(files, path)) {
    return MissingError(StdView(found.message()),
                        "; if it is a hub data set, download it and name the copy");
  }
  if (!files.IsFolder(path)) return RecogniseFile(files, path);
  ASSIGN_OR_RETURN(const std::vector<FileInfo> entries, files.List(path));
  if (entries.empty()) return MissingError(path, ": the folder is empty");
  DataFormat likeliest = DataFormat::kNone;
  for (const FileInfo& entry : entries) {
    if (!entry.is_folder) likeliest = std::min(likeliest, FormatOfName(entry.name));
  }
  return HoldsImages(files, path, likeliest) ? DataFormat::kImages : likeliest;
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
  DataOpener* first = nullptr;
  for (const Json& path : config["data_dir"].items()) {
    const absl::StatusOr<DataOpener*> opener =
        OpenerOf(opening.store, path.as_string(), WithoutSlice(SplitOf(config)));
    if (first == nullptr) {
      ASSIGN_OR_RETURN(first, opener);
      if (first != OpenRows && WithoutSlice(SplitOf(config)) != SplitOf(config))
        return UnsupportedError(path.as_string(), ": only a table's split may have a slice");
    } else if (opener.value_or(first) !=
               first) {  // A path that tells nothing is read as the first.
      return InvalidError(path.as_string(), ": is another kind of data than ",
                          config["data_dir"].items()[0].as_string(), "; give each its own loader");
    }
  }
  return first(config, opening, plan);
}

}  // namespace trainyard
