#include "lib/loader/batch.h"

#include <algorithm>

namespace trainyard {

std::span<int32_t> Column::AddRow(size_t size) {
  const size_t begin = values().size();
  if (begin + size > capacity_) {
    capacity_ = 2 * (begin + size);
    auto larger = std::make_unique_for_overwrite<int32_t[]>(capacity_);
    std::ranges::copy(values(), larger.get());
    values_ = std::move(larger);
  }
  ends_.push_back(begin + size);
  return {values_.get() + begin, size};
}

std::span<int32_t> Batch::AddRow(std::string_view key, size_t size) {
  const auto known = std::ranges::find(columns, key, &Column::key);
  return (known != columns.end() ? *known : columns.emplace_back(key)).AddRow(size);
}

void Batch::CopyRow(std::string_view key, std::span<const int32_t> values) {
  std::ranges::copy(values, AddRow(key, values.size()).begin());
}

const Column* Batch::Find(std::string_view key) const {
  const auto known = std::ranges::find(columns, key, &Column::key);
  return known != columns.end() && known->rows() > 0 ? &*known : nullptr;
}

int64_t Batch::tokens() const {
  int64_t count = 0;
  for (const Column& column : columns) count += column.holds_tokens() ? column.values().size() : 0;
  return count;
}

void Batch::Clear() {
  for (Column& column : columns) column.Clear();
  texts.clear();
  seconds_by_shard.clear();
  samples = 0;
  read_bytes = 0;
}

void Batch::AddWindow(std::span<const int32_t> window) {
  thread_local std::vector<int32_t> ones;  // Copying is several times as fast as filling.
  ones.resize(window.size() - 1, 1);
  CopyRow("input_ids", window.first(ones.size()));
  CopyRow("attention_mask", ones);
  CopyRow("labels", window.subspan(1));
}

void ToIds(Dtype dtype, const char* bytes, std::span<int32_t> out) {
  if (dtype == Dtype::kInt32) {
    std::copy_n(bytes, out.size_bytes(), reinterpret_cast<char*>(out.data()));
  } else if (!IsFloat(dtype) && DtypeBytes(dtype) < 4) {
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
