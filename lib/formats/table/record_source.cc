#include "lib/formats/table/record_source.h"

#include "lib/formats/table/split_slice.h"
#include "lib/formats/table/table_folder.h"
#include "lib/io/path.h"

namespace trainyard {
namespace {

class FolderRecords : public RecordSource {
 public:
  FolderRecords(FileSystem& files, std::string folder, std::vector<std::string> names,
                ColumnFilter wanted)
      : files_(files),
        folder_(std::move(folder)),
        names_(std::move(names)),
        wanted_(std::move(wanted)) {}

  absl::StatusOr<std::optional<Json>> Next() override {
    while (true) {
      if (rows_ != nullptr) {
        ASSIGN_OR_RETURN(std::optional<Json> row, rows_->Next());
        if (row) return row;
      }
      rows_ = nullptr;
      if (next_ == names_.size()) return std::optional<Json>();
      ASSIGN_OR_RETURN(rows_, OpenRecords(files_, JoinPath(folder_, names_[next_++]), wanted_));
    }
  }
  std::string place() const override { return rows_ != nullptr ? rows_->place() : folder_; }

 private:
  FileSystem& files_;
  std::string folder_;
  std::vector<std::string> names_;
  ColumnFilter wanted_;
  size_t next_ = 0;
  std::unique_ptr<RecordSource> rows_;
};

// A row that cannot be read counts as one.
class SomeRecords : public RecordSource {
 public:
  SomeRecords(std::unique_ptr<RecordSource> rows, RowRange range)
      : rows_(std::move(rows)), range_(range) {}

  absl::StatusOr<std::optional<Json>> Next() override {
    while (next_ < range_.end) {
      absl::StatusOr<std::optional<Json>> row = rows_->Next();
      if (next_++ >= range_.first || (row.ok() && !*row)) return row;
    }
    return std::optional<Json>();
  }
  std::string place() const override { return rows_->place(); }

 private:
  std::unique_ptr<RecordSource> rows_;
  RowRange range_;
  uint64_t next_ = 0;
};

absl::StatusOr<std::unique_ptr<RecordSource>> OpenWholeSplit(FileSystem& files,
                                                             const std::string& path,
                                                             std::string_view split,
                                                             const ColumnFilter& wanted,
                                                             std::vector<std::string>& notes) {
  if (!files.IsFolder(path)) return OpenRecords(files, path, wanted);
  ASSIGN_OR_RETURN(std::string folder, FolderOfSplit(files, path, split));
  ASSIGN_OR_RETURN(SplitFiles found, FilesOfSplit(files, folder, split));
  notes.insert(notes.end(), found.notes.begin(), found.notes.end());
  if (found.names.empty()) return MissingError(folder, ": holds no table");
  return std::make_unique<FolderRecords>(files, std::move(folder), std::move(found.names), wanted);
}

}  // namespace

absl::StatusOr<std::unique_ptr<RecordSource>> OpenSplit(FileSystem& files, const std::string& path,
                                                        std::string_view split,
                                                        const ColumnFilter& wanted,
                                                        std::vector<std::string>& notes) {
  const std::string_view name = WithoutSlice(split);
  ASSIGN_OR_RETURN(std::unique_ptr<RecordSource> rows,
                   OpenWholeSplit(files, path, name, wanted, notes));
  if (name == split) return rows;
  const auto count = [&] {
    uint64_t counted = 0;
    while (rows->Next().value_or(std::optional(Json())).has_value()) ++counted;
    return counted;
  };
  ASSIGN_OR_RETURN(const RowRange range, At(path, RowsOfSlice(split, count)));
  std::vector<std::string> told_before;
  ASSIGN_OR_RETURN(rows, OpenWholeSplit(files, path, name, wanted, told_before));
  return std::make_unique<SomeRecords>(std::move(rows), range);
}

}  // namespace trainyard
