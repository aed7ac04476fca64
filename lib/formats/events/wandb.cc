// The field numbers are those of wandb 0.32's wandb_internal.proto.

#include <libdeflate.h>

#include <algorithm>
#include <cmath>

#include "lib/base/numbers.h"
#include "lib/formats/events/tracked_run.h"
#include "lib/formats/wire/file_views.h"
#include "lib/formats/wire/protobuf_fields.h"
#include "lib/io/path.h"
#include "lib/json/parse.h"

namespace trainyard {
namespace {

constexpr uint64_t kWandbBlockBytes = 32768, kWandbHeaderBytes = 7;
constexpr size_t kMaxWandbStepRules = 10'000;

// Of a row of history, or of the config.
struct WandbItem {
  std::string key;  // Nested keys are joined by dots.
  std::string_view json;
  std::optional<double> number;
  uint32_t curve = 0;  // Of the last item in its place, since rows mostly repeat their keys.

  void Parse(std::string_view message) {
    key.clear();
    json = {};
    number.reset();
    ForEachField(message, [&](ProtoField& field) {
      switch (field.tag_and_type()) {
        case BytesField(1):
        case BytesField(2):
          if (!key.empty()) key += '.';
          key += FieldBytes(field);
          break;
        case VarintField(5):
          number = static_cast<double>(field.get_int64());
          break;
        case Fixed64Field(6):
          number = field.get_double();
          break;
        case BytesField(16):
          json = FieldBytes(field);
          number = ParseDouble(json);
          break;
        default:
          field.skip();
      }
    });
  }
};

class WandbRecords {
 public:
  explicit WandbRecords(TrackedRun& run) : run_(run) {}

  bool Take(std::string_view record) {
    return ForEachField(record, [&](ProtoField& field) {
      switch (field.tag_and_type()) {
        case BytesField(2):
          return TakeHistory(FieldBytes(field));
        case BytesField(5):
          return TakeConfig(FieldBytes(field));
        case BytesField(12):
          return TakeMetric(FieldBytes(field));
        case BytesField(17):
          run_.has_ended = false;
          return TakeConfig(BytesFieldOf(FieldBytes(field), 4));
        case BytesField(18):
          run_.has_ended = true;
          [[fallthrough]];
        default:
          field.skip();
      }
    });
  }

 private:
  struct StepRule {
    std::string name;  // Or, before a final "*", the start of one.
    std::string step_key;
  };

  void TakeConfig(std::string_view message) {
    ForEachBytesField(message, 1, [&](std::string_view bytes) {
      WandbItem item;
      item.Parse(bytes);
      if (!item.key.starts_with("_wandb"))
        run_.settings.emplace_back(item.key, ParseJson(item.json, "").value_or(Json(item.json)));
    });
  }

  void TakeMetric(std::string_view message) {
    const std::string_view name = BytesFieldOf(message, 1), step_key = BytesFieldOf(message, 4);
    if (step_key.empty() || rules_.size() >= kMaxWandbStepRules) return;
    rules_.push_back(
        {std::string(name.empty() ? BytesFieldOf(message, 2) : name), std::string(step_key)});
    step_curves_.clear();
  }

  // The curve that gives the steps of another, if any: by the longest rule that fits.
  std::optional<uint32_t> StepCurveOf(uint32_t curve) {
    while (step_curves_.size() <= curve) {
      const std::string name = run_.curves[step_curves_.size()];
      const StepRule* best = nullptr;
      for (const StepRule& rule : rules_) {
        const bool fits = rule.name.ends_with('*')
                              ? name.starts_with(rule.name.substr(0, rule.name.size() - 1))
                              : name == rule.name;
        if (fits && (best == nullptr || rule.name.size() >= best->name.size())) best = &rule;
      }
      step_curves_.push_back(best != nullptr ? std::optional(run_.CurveNamed(best->step_key))
                                             : std::nullopt);
    }
    return step_curves_[curve];
  }

  void TakeHistory(std::string_view message) {
    size_t count = 0;
    double wall_time = NAN,
           own_step = static_cast<double>(VarintFieldOf(BytesFieldOf(message, 2), 1));
    std::vector<std::string> media;  // An image or a histogram has numbers that are no curves.
    ForEachBytesField(message, 1, [&](std::string_view bytes) {
      if (items_.size() == count) items_.emplace_back();
      WandbItem& item = items_[count];
      item.Parse(bytes);
      if (item.key.ends_with("._type")) media.push_back(item.key.substr(0, item.key.size() - 5));
      if (!item.number) return;
      if (item.key == "_timestamp") wall_time = *item.number;
      if (item.key == "_step") own_step = *item.number;
      count += item.key.starts_with('_') ? 0 : 1;
    });
    std::ranges::sort(media);
    const size_t first = run_.values.size();
    for (WandbItem& item : std::span(items_).first(count)) {
      const auto after = std::ranges::upper_bound(media, item.key);
      if (after != media.begin() && item.key.starts_with(after[-1])) continue;
      if (item.curve >= run_.curves.size() || run_.curves[item.curve] != item.key)
        item.curve = run_.CurveNamed(item.key);
      const uint32_t curve = item.curve;
      if (latest_.size() <= curve) latest_.resize(curve + 1, NAN);
      run_.values.push_back({0, wall_time, latest_[curve] = *item.number, curve});
    }
    const auto is_step = [](double x) { return std::abs(x) < 0x1p62 && x == std::floor(x); };
    for (TrackedRun::Value& value : std::span(run_.values).subspan(first)) {
      const std::optional<uint32_t> by = StepCurveOf(value.curve);
      double step = by && *by < latest_.size() ? latest_[*by] : own_step;
      // One that counts in fractions, as an epoch may, cannot give steps.
      if (!is_step(step)) step_curves_[value.curve].reset(), step = own_step;
      value.step = is_step(step) ? static_cast<int64_t>(step) : 0;
    }
  }

  TrackedRun& run_;
  std::vector<WandbItem> items_;
  std::vector<StepRule> rules_;
  std::vector<std::optional<uint32_t>> step_curves_;  // By curve, as is the next.
  std::vector<double> latest_;
};

}  // namespace

// A record is cut into parts that do not cross a block. Each has a CRC-32 of what follows its
// length, a length of two bytes, and a kind: 1 whole, 2 first, 3 middle or 4 last.
absl::Status ReadWandbFile(FileSystem& files, const std::string& path, TrackedRuns& runs) {
  ASSIGN_OR_RETURN(const std::unique_ptr<File> file, files.Open(path));
  if (file->size_bytes() < kWandbHeaderBytes) return absl::OkStatus();  // It has just been made.
  FileWindow window(*file, 1 << 20);
  ASSIGN_OR_RETURN(const std::string_view head, window.View(0, kWandbHeaderBytes));
  if (head != std::string_view(":W&B\xe1\xbe\0", kWandbHeaderBytes))
    return InvalidError(path, ": is not a W&B run file of version 0");
  std::string_view id = Stem(path);
  if (id.starts_with("run-")) id.remove_prefix(4);
  if (runs.empty() || runs.back().name != id) runs.emplace_back().name = id;
  TrackedRun& run = runs.back();
  constexpr uint64_t kUsualValueBytes = 32, kMostReserved = 1 << 24;
  run.values.reserve(std::min(file->size_bytes() / kUsualValueBytes, kMostReserved));
  WandbRecords records(run);
  std::optional<std::string> begun;
  for (uint64_t at = kWandbHeaderBytes; at + kWandbHeaderBytes <= file->size_bytes();) {
    const uint64_t room = kWandbBlockBytes - at % kWandbBlockBytes;
    ASSIGN_OR_RETURN(const std::string_view rest,
                     window.View(at, std::min(room, file->size_bytes() - at)));
    if (room < kWandbHeaderBytes || rest.find_first_not_of('\0') == std::string_view::npos) {
      at += room;
      continue;
    }
    const uint64_t size = LoadLittleEndian<uint16_t>(&rest[4]), end = kWandbHeaderBytes + size;
    if (end > rest.size() && end <= room) break;
    if (end > room ||
        libdeflate_crc32(0, &rest[6], size + 1) != LoadLittleEndian<uint32_t>(rest.data())) {
      run.problems.push_back(DamagedError(path, ": record at byte ", at,
                                          ": checksum is wrong; reading on from byte ", at + room));
      begun.reset();
      at += room;
      continue;
    }
    const char kind = rest[6];
    const std::string_view part = rest.substr(kWandbHeaderBytes, size);
    if (kind == 2) begun.emplace();
    if (kind != 1 && begun) *begun += part;
    if (begun && begun->size() > kMaxWandbRecordBytes)
      return LimitError(path, ": record at byte ", at, " is over ",
                        HumanBytes(kMaxWandbRecordBytes));
    if (kind == 1 || (kind == 4 && begun)) {
      if (!records.Take(kind == 1 ? part : *begun))
        run.problems.push_back(
            DamagedError(path, ": record at byte ", at, " is no protobuf message"));
      begun.reset();
    }
    if (run.curves.size() > kMaxTrackedCurves)
      return LimitError(path, ": has over ", kMaxTrackedCurves, " curves");
    at += end;
  }
  return absl::OkStatus();
}

}  // namespace trainyard
