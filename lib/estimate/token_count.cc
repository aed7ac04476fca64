#include "lib/estimate/token_count.h"

#include <algorithm>

#include "lib/base/utf8.h"
#include "lib/formats/record_source.h"
#include "lib/io/path.h"
#include "lib/kernels/parallel.h"
#include "lib/text/text_template.h"

namespace trainyard {
namespace {

constexpr size_t kRowsAtOnce = 1024;
constexpr size_t kTextBytesAtOnce = 8 << 20;

// The layouts that TRL, axolotl and LLaMA-Factory read without being told: the fields of a sample,
// of which the first must be there.
constexpr std::string_view kUsualFields[] = {"text",
                                             "messages",
                                             "conversations",
                                             "prompt completion",
                                             "instruction input output",
                                             "input output",
                                             "inputs targets",
                                             "question answer",
                                             "content"};

// Text as it is, and of a list of turns what each says.
void AppendText(const Json& value, std::string& text) {
  if (value.is_string()) text += value.as_string();
  for (const Json& turn : value.items()) {
    if (!text.empty()) text += '\n';
    AppendText(turn.is_object() ? turn[turn.Find("content") ? "content" : "value"] : turn, text);
  }
}

class LengthCounter {
 public:
  LengthCounter(std::string_view text_template, TextTemplate slots, const Tokenizer* tokenizer)
      : template_(text_template), slots_(std::move(slots)), tokenizer_(tokenizer) {}

  absl::Status AddTable(RecordSource& rows) {
    while (true) {
      ASSIGN_OR_RETURN(const std::optional<Json> row, rows.Next());
      if (!row) return absl::OkStatus();
      if (const absl::Status status = AddRow(*row); !status.ok()) return At(rows.place(), status);
      if (texts_.size() >= kRowsAtOnce || text_bytes_ >= kTextBytesAtOnce) CountWaiting();
    }
  }

  TokenCount Finish() {
    CountWaiting();
    return std::move(count_);
  }

 private:
  absl::Status AddRow(const Json& row) {
    if (row["input_ids"].is_array()) {
      ++count_.lengths[std::ssize(row["input_ids"].items())];
      return absl::OkStatus();
    }
    std::string text;
    if (template_.find('{') != std::string_view::npos) {
      ASSIGN_OR_RETURN(text, slots_.Render(row));
    } else {
      if (fields_.empty()) ChooseFields(row);
      if (fields_.empty() || row.Find(fields_.front()) == nullptr) {
        return InvalidError("the row has no field ",
                            Quote(fields_.empty() ? "text" : fields_.front()),
                            "; name its fields in data.template, as in \"{question} {answer}\"");
      }
      for (const std::string_view field : fields_) AppendText(row[field], text);
    }
    text_bytes_ += text.size();
    texts_.push_back(std::move(text));
    return absl::OkStatus();
  }

  void ChooseFields(const Json& row) {
    if (!template_.empty()) {
      fields_ = {template_};
      return;
    }
    for (const std::string_view layout : kUsualFields) {
      if (row.Find(layout.substr(0, layout.find(' '))) == nullptr) continue;
      fields_ = Split(layout, ' ');
      if (layout != "text") {
        count_.note = Cat("a sample is its ", Join(fields_, " and "),
                          ", with no prompt or chat template around");
      }
      return;
    }
  }

  int64_t LengthOf(std::string_view text) const {
    if (tokenizer_ == nullptr) return TokensByCharacters(text);
    std::vector<Token> ids;
    tokenizer_->EncodeWithSpecials(text, ids);
    const std::optional<Token> eos =
        tokenizer_->specials().eos;  // Trainers end each sample with it.
    return std::ssize(ids) + (eos && (ids.empty() || ids.back() != *eos));
  }

  void CountWaiting() {
    std::vector<int64_t> lengths(texts_.size());
    ParallelFor(texts_.size(),
                [&](size_t index, int) { lengths[index] = LengthOf(texts_[index]); });
    for (const int64_t length : lengths) ++count_.lengths[length];
    texts_.clear();
    text_bytes_ = 0;
  }

  std::string_view template_;
  TextTemplate slots_;
  const Tokenizer* tokenizer_;
  std::vector<std::string_view> fields_;
  std::vector<std::string> texts_;
  size_t text_bytes_ = 0;
  TokenCount count_;
};

absl::StatusOr<std::vector<std::string>> TablesAt(FileSystem& files, const std::string& path) {
  if (!files.IsFolder(path)) return std::vector<std::string>{path};
  ASSIGN_OR_RETURN(const std::vector<FileInfo> entries, files.List(path));
  std::vector<std::string> tables;
  for (const FileInfo& entry : entries) {
    const bool is_about_data = entry.name.starts_with('.') || entry.name.starts_with("README") ||
                               entry.name == "dataset_info.json" || entry.name == "state.json";
    if (!entry.is_folder && !is_about_data) tables.push_back(JoinPath(path, entry.name));
  }
  return tables;
}

}  // namespace

int64_t TokensByCharacters(std::string_view text) {
  return static_cast<int64_t>(CountUtf8Chars(text)) * 10 / 36;
}

absl::StatusOr<TokenCount> CountTokens(FileSystem& files, const std::string& path,
                                       std::string_view text_template, const Tokenizer* tokenizer) {
  ASSIGN_OR_RETURN(TextTemplate slots, At("data.template", TextTemplate::Parse(text_template)));
  LengthCounter counter(text_template, std::move(slots), tokenizer);
  ASSIGN_OR_RETURN(const std::vector<std::string> tables, TablesAt(files, path));
  for (const std::string& table : tables) {
    ASSIGN_OR_RETURN(const std::unique_ptr<RecordSource> rows, OpenRecords(files, table));
    RETURN_IF_ERROR(counter.AddTable(*rows));
  }
  TokenCount count = counter.Finish();
  if (count.lengths.empty() || count.lengths.rbegin()->first == 0) {
    return InvalidError(path, ": holds no text");
  }
  return count;
}

}  // namespace trainyard
