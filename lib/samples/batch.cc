#include "lib/samples/batch.h"

#include <algorithm>
#include <utility>

#include "lib/base/numbers.h"

namespace trainyard {
namespace {

bool AllFitInt32(const char* bytes, size_t count) {
  uint64_t excess = 0;
#pragma omp simd reduction(| : excess)
  for (size_t i = 0; i < count; ++i)
    excess |= LoadLittleEndian<uint64_t>(bytes + 8 * i) + 0x80000000;
  return excess >> 32 == 0;
}

}  // namespace

std::span<int32_t> Batch::Allocate(size_t size) {
  constexpr size_t kFirstBlockValues = 1 << 12, kMaxDoublings = 6;
  if (block_ < blocks_.size() && used_ > 0 && used_ + size > blocks_[block_].size()) {
    ++block_;
    used_ = 0;
  }
  if (block_ == blocks_.size()) blocks_.emplace_back();
  std::vector<int32_t>& block = blocks_[block_];
  if (block.size() < size)
    block.resize(std::max(size, kFirstBlockValues << std::min(block_, kMaxDoublings)));
  return std::span(block).subspan(std::exchange(used_, used_ + size), size);
}

void Batch::Attach(std::string_view key, std::span<const int32_t> row) {
  const auto known = std::ranges::find(columns, key, &Column::key);
  Column& column = known != columns.end() ? *known : columns.emplace_back(Column{std::string(key)});
  if (column.rows.size() < sample_) column.rows.resize(sample_);
  column.rows.push_back(row);
}

void Batch::AttachWindow(std::span<const int32_t> window, std::span<const int32_t> labels) {
  if (ones_.size() != window.size() - 1) {
    const std::span<int32_t> ones = Allocate(window.size() - 1);
    std::ranges::fill(ones, 1);
    ones_ = ones;
  }
  Attach("input_ids", window.first(ones_.size()));
  Attach("attention_mask", ones_);
  Attach("labels", labels.empty() ? window.subspan(1) : labels);
}

std::span<int32_t> Batch::AddRow(std::string_view key, size_t size) {
  const std::span<int32_t> row = Allocate(size);
  Attach(key, row);
  return row;
}

std::span<int32_t> Batch::AddArray(std::string_view key, size_t size, std::vector<int64_t> shape,
                                   bool is_float) {
  const std::span<int32_t> row = AddRow(key, size);
  Column& column = *std::ranges::find(columns, key, &Column::key);
  column.is_float = is_float;
  column.shape = std::move(shape);
  return row;
}

void Batch::AddScalar(std::string_view key, int32_t value) {
  AddRow(key, 1)[0] = value;
  std::ranges::find(columns, key, &Column::key)->is_scalar = true;
}

void Batch::CopyRow(std::string_view key, std::span<const int32_t> values) {
  std::ranges::copy(values, AddRow(key, values.size()).begin());
}

const Column* Batch::Find(std::string_view key) const {
  const auto known = std::ranges::find(columns, key, &Column::key);
  return known != columns.end() && !known->rows.empty() ? &*known : nullptr;
}

int64_t Batch::tokens() const {
  int64_t count = 0;
  for (const Column& column : columns) {
    if (!column.holds_tokens()) continue;
    for (const std::span<const int32_t> row : column.rows) count += std::ssize(row);
  }
  return count;
}

void Batch::DropSamplesFrom(size_t index) {
  texts.resize(std::min(texts.size(), index));
  for (Column& column : columns) column.rows.resize(std::min(column.rows.size(), index));
}

void Batch::Clear() {
  for (Column& column : columns) column.rows.clear();
  texts.clear();
  faults.clear();
  dropped.clear();
  made.clear();
  seconds_by_shard.clear();
  samples = 0;
  read_bytes = wording = 0;
  block_ = used_ = sample_ = 0;
  ones_ = {};
}

void ToIds(Dtype dtype, const char* bytes, std::span<int32_t> out) {
  if (dtype == Dtype::kInt32 || (!IsFloat(dtype) && DtypeBytes(dtype) < 4) ||
      (dtype == Dtype::kInt64 && AllFitInt32(bytes, out.size()))) {
    ToIntegers(dtype, bytes, out);
  } else {
    thread_local std::vector<double> wide;
    wide.resize(out.size());
    ToDoubles(dtype, bytes, wide);
    for (size_t i = 0; i < out.size(); ++i) {
      out[i] = wide[i] < INT32_MAX ? static_cast<int32_t>(std::max<double>(wide[i], INT32_MIN))
                                   : INT32_MAX;
    }
  }
}

}  // namespace trainyard
