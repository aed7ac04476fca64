#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/formats/wire/dtype.h"
#include "lib/samples/sample.h"

namespace trainyard {

// The rows of one key. They may differ in length, and they lie in their batch's memory.
struct Column {
  std::string key;
  std::vector<std::span<const int32_t>> rows;
  bool is_scalar = false;  // Each row is one number, and not a list of one.
  bool is_float = false;   // Each value then holds the bits of a float32.
  // Of a row, unless it is a plain list. A first size of -1 stands for any number.
  std::vector<int64_t> shape;

  bool holds_tokens() const { return key.ends_with("input_ids"); }
};

// Clearing a batch keeps its memory for the next.
class Batch {
 public:
  std::vector<Column> columns;     // One with no rows is left from an earlier use.
  std::vector<std::string> texts;  // Of text that no tokenizer was given for.
  int64_t samples = 0;
  std::vector<SampleFault> faults;
  uint64_t wording = 0;       // For `check`: a hash of what the last sample says, or 0.
  std::vector<bool> dropped;  // For `check`: whether the trainer drops each sample of the last row.
  std::vector<std::vector<Sample>> made;  // By row, in place of columns, for a Batcher.

  uint64_t read_bytes = 0;
  std::vector<std::pair<const std::string*, double>> seconds_by_shard;  // For each sample.

  // Memory for the caller to fill, which stays in place until Clear.
  std::span<int32_t> Allocate(size_t size);
  // `row` is part of what Allocate gave.
  void Attach(std::string_view key, std::span<const int32_t> row);
  // An allocated window of S + 1 tokens as a GPT sample: inputs, a mask of ones, and labels one
  // token on. As in llm.c, inputs and labels are two views of the window, unless `labels` are
  // given.
  void AttachWindow(std::span<const int32_t> window, std::span<const int32_t> labels = {});

  std::span<int32_t> AddRow(std::string_view key, size_t size);
  // For what is not a plain list of integers. Every row of a key has the one type and shape.
  std::span<int32_t> AddArray(std::string_view key, size_t size, std::vector<int64_t> shape,
                              bool is_float);
  void AddScalar(std::string_view key, int32_t value);
  void CopyRow(std::string_view key, std::span<const int32_t> values);
  const Column* Find(std::string_view key) const;  // Null unless it has rows.
  int64_t tokens() const;                          // Padding included.
  // Rows that are attached from now on belong to this sample, and a key that earlier samples
  // lacked gets empty rows for them.
  void StartSample(size_t index) { sample_ = index; }
  void DropSamplesFrom(size_t index);
  void Clear();

 private:
  std::vector<std::vector<int32_t>> blocks_;
  size_t block_ = 0, used_ = 0;  // Where the free memory starts.
  size_t sample_ = 0;
  std::span<const int32_t> ones_;
};

// As ToIntegers, but an id too large for int32 becomes the largest, so that `check` sees it.
void ToIds(Dtype dtype, const char* bytes, std::span<int32_t> out);

}  // namespace trainyard
