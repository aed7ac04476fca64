#include "cmd/read-tensors/item_printer.h"

#include "cmd/read-tensors/verbs.h"
#include "lib/base/numbers.h"
#include "lib/json/parse.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

constexpr size_t kLongRecordBytes = 1 << 20;

void AppendTextField(std::string_view start, std::string_view value, std::string& out) {
  if (value.empty()) return;
  out += start;
  AppendJsonString(value, out);
}

}  // namespace

void AppendElement(Dtype dtype, const char* bytes, std::string& out) {
  if (dtype == Dtype::kFloat32) {
    AppendJsonNumber(LoadLittleEndian<float>(bytes), out);
  } else if (dtype == Dtype::kFloat64) {
    AppendJsonNumber(LoadLittleEndian<double>(bytes), out);
  } else if (IsFloat(dtype)) {
    float value = 0;
    ToFloats(dtype, bytes, {&value, 1});
    AppendJsonNumber(value, out);
  } else if (dtype == Dtype::kBool) {
    out += *bytes != 0 ? "true" : "false";
  } else if (dtype == Dtype::kUint64) {
    out += Cat(LoadLittleEndian<uint64_t>(bytes));
  } else if (IsInteger(dtype)) {
    int64_t value = 0;
    ToIntegers(dtype, bytes, std::span(&value, 1));
    AppendJsonNumber(value, out);
  } else {
    const Dtype part = dtype == Dtype::kComplex64 ? Dtype::kFloat32 : Dtype::kFloat64;
    AppendElement(part, bytes, out += '[');
    AppendElement(part, bytes + DtypeBytes(part), out += ',');
    out += ']';
  }
}

void ItemPrinter::Line::Begin(const Item& item, const std::optional<Shape>& shape) {
  AppendJsonString(item.name, text += start_);
  if (item.dtype) text.append(R"(,"dtype":")").append(DtypeName(*item.dtype)) += '"';
  if (shape) {
    text += R"(,"shape":[)";
    for (const int64_t size : *shape)
      AppendJsonNumber(size, text.back() == '[' ? text : text += ',');
    text += ']';
  }
  AppendTextField(R"(,"run":)", item.run, text);
  if (item.step) AppendJsonNumber(*item.step, text += R"(,"step":)");
  if (item.mode != Mode::kNone) {
    text.append(R"(,"mode":")").append(ModeName(item.mode));
    AppendJsonNumber(item.mode_step, text += R"(","mode_step":)");
  }
  AppendTextField(R"(,"worker":)", item.worker, text);
  if (!item.wall_time) return;
  if (std::exchange(wall_time_, item.wall_time) != item.wall_time) {  // Neighbours often share it.
    AppendJsonNumber(*item.wall_time, wall_time_text_ = R"(,"wall_time":)");
  }
  text += wall_time_text_;
}

absl::Status ItemPrinter::Line::MayFlush() {
  if (direct_ == nullptr || text.size() < kLongRecordBytes) return absl::OkStatus();
  absl::Status status = direct_->WriteText(text);
  text.clear();
  record_begin_ = 0;
  record_is_partly_out_ = true;
  return status;
}

void ItemPrinter::RenderPage(const Source& source, Page& page, std::string& text, bool alone) {
  Output& out = context_.out();
  Line line(text, alone && out.format() == "json" ? &out : nullptr);
  line.start_ = Cat(R"({"kind":")", kind_, "\"");
  AppendTextField(R"(,"job":)", target_.job, line.start_);
  AppendTextField(R"(,"path":)", source.path(), line.start_);
  line.start_ += R"(,"name":)";
  bool printed = false;
  for (const Item& item : page.items) {
    if (!CanPrint(item)) {
      const std::lock_guard lock(mutex_);
      if (const auto [at, is_new] = passed_over_.emplace(item.name, ""); is_new)
        at->second = WhyNoValue(item);
      continue;
    }
    line.record_begin_ = text.size();
    line.record_is_partly_out_ = false;
    const absl::Status status = Print(item, line);
    printed = true;
    if (status.ok()) continue;
    text.resize(line.record_begin_);
    if (line.record_is_partly_out_) text += '\n';
    page.problems.push_back(status);
    if (alone && !out.status().ok()) break;
  }
  const std::lock_guard lock(mutex_);
  printed_ |= printed;
}

absl::Status ItemPrinter::WriteAsRows(std::string_view text) {
  Json blank = Json::Object();
  if (context_.out().format() == "csv") {
    // Every row has every column, so that there is one header whatever the sources.
    for (const char* key : {"kind", "job", "path", "name", "dtype", "shape", "run", "step", "mode",
                            "mode_step", "worker", "wall_time"}) {
      blank.Set(key, nullptr);
    }
    for (const std::string& key : CsvColumns()) blank.Set(key, nullptr);
  }
  for (const std::string_view line : Split(text, '\n')) {
    if (line.empty()) continue;
    ASSIGN_OR_RETURN(Json record, ParseJson(line, "record"));
    Json row = blank;
    record = CellsOfParsed(std::move(record));
    for (auto& [key, value] : record.mutable_members()) row.Set(key, std::move(value));
    RETURN_IF_ERROR(context_.out().Write(row));
  }
  return absl::OkStatus();
}

absl::Status ItemPrinter::Take(const Sources& sources) {
  for (const auto& source : sources.all()) {
    RETURN_IF_ERROR(source->Scan(
        Depth::kValues,
        [&](Page& page, std::string& text, bool alone) { RenderPage(*source, page, text, alone); },
        [&](const std::shared_ptr<const Page>&, const std::string& text) {
          return context_.out().format() == "json" ? context_.out().WriteText(text)
                                                   : WriteAsRows(text);
        }));
  }
  return absl::OkStatus();
}

absl::Status ItemPrinter::Finish(const Sources& sources) {
  if (passed_over_.empty()) return printed_ ? absl::OkStatus() : sources.NothingSelected();
  const auto& [name, why] = *passed_over_.begin();
  const std::string message =
      Cat(target_.path, ": tensor ", Quote(name), " has no ",
          kind_ == "value" ? "value" : "statistics", ": ", why,
          passed_over_.size() > 1 ? Cat(" (nor have ", passed_over_.size() - 1, " more)") : "");
  if (!printed_) return InvalidError(message);
  context_.Note(message);
  return absl::OkStatus();
}

}  // namespace trainyard
