#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/formats/dtype.h"

namespace trainyard {

// The rows of one key, end to end. They may differ in length.
class Column {
 public:
  explicit Column(std::string_view key) : key_(key) {}

  const std::string& key() const { return key_; }
  bool holds_tokens() const { return key_.ends_with("input_ids"); }
  size_t rows() const { return ends_.size(); }
  std::span<const int32_t> values() const {
    return {values_.get(), ends_.empty() ? 0 : ends_.back()};
  }
  std::span<const int32_t> row(size_t index) const {
    return values().first(ends_[index]).subspan(index == 0 ? 0 : ends_[index - 1]);
  }

  // Room for a new row, which the caller fills. Valid until the next call.
  std::span<int32_t> AddRow(size_t size);
  void Clear() { ends_.clear(); }

 private:
  std::string key_;
  std::unique_ptr<int32_t[]> values_;
  size_t capacity_ = 0;
  std::vector<size_t> ends_;
};

// Clearing a batch keeps its memory for the next.
struct Batch {
  std::vector<Column> columns;     // One with no rows is left from an earlier use.
  std::vector<std::string> texts;  // Of text that no tokenizer was given for.
  int64_t samples = 0;

  uint64_t read_bytes = 0;
  std::vector<std::pair<const std::string*, double>> seconds_by_shard;  // For each sample.

  std::span<int32_t> AddRow(std::string_view key, size_t size);
  void CopyRow(std::string_view key, std::span<const int32_t> values);
  const Column* Find(std::string_view key) const;  // Null unless it has rows.
  int64_t tokens() const;                          // Padding included.
  void Clear();

  // A window of S + 1 tokens as a GPT sample: inputs, a mask of ones, and labels one token on.
  void AddWindow(std::span<const int32_t> window);
};

// As ToIntegers, but an id too large for int32 becomes the largest, so that `check` sees it.
void ToIds(Dtype dtype, const char* bytes, std::span<int32_t> out);

}  // namespace trainyard
