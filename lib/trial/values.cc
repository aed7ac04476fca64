// The verb `values`: as records, and as a NumPy file.

#include "lib/cli/destination.h"
#include "lib/formats/npy.h"
#include "lib/json/write.h"
#include "lib/trial/item_printer.h"
#include "lib/trial/verbs.h"

namespace trainyard {
namespace {

constexpr uint64_t kElementsInATable = 6;
constexpr uint64_t kMaxCsvElements = 1 << 20, kMaxEmptyRows = 1 << 20;

bool HasElements(const Item& item) {
  return item.saved == Saved::kValue && DtypeBytes(item.element_type()) > 0;
}

// Moves `index` to the next element, and says how many axes rolled over.
size_t Advance(Shape& index, const Shape& shape) {
  size_t axis = shape.size();
  for (; axis > 0 && ++index[axis - 1] == shape[axis - 1]; --axis) index[axis - 1] = 0;
  return shape.size() - axis;
}

// Of an array with no elements: [2, 0] gives [[],[]].
void AppendEmptyLists(std::span<const int64_t> shape, uint64_t& budget, std::string& out) {
  out += '[';
  for (int64_t i = 0; i < shape[0] && budget > 0; ++i) {
    --budget;
    AppendEmptyLists(shape.subspan(1), budget, i == 0 ? out : out += ',');
  }
  out += ']';
}

class ValuePrinter : public ItemPrinter {
 public:
  ValuePrinter(Context& context, const Target& target, Slice slice)
      : ItemPrinter(context, target, "value"), slice_(std::move(slice)) {}

 private:
  bool CanPrint(const Item& item) const override {
    return HasElements(item) || (item.detail != nullptr && item.saved != Saved::kReductions);
  }
  std::vector<std::string> CsvColumns() const override { return {"index", "value"}; }

  absl::Status Print(const Item& item, Line& line) const override {
    const bool is_plain_scalar =
        item.stored == nullptr && item.shape && item.shape->empty() && slice_.is_all();
    if (!HasElements(item) || is_plain_scalar) {
      line.Begin(item, item.shape);
      line.text += R"(,"value":)";
      HasElements(item) ? AppendElement(item.element_type(), item.bytes.data(), line.text)
                        : AppendJson(*item.detail, line.text);
      line.End();
      return absl::OkStatus();
    }
    const absl::StatusOr<Shape> shape = slice_.ShapeIn(item.shape.value_or(Shape()));
    if (!shape.ok()) return At(Cat(target_.path, ": tensor ", Quote(item.name)), shape.status());
    const std::string& format = context_.out().format();
    if (format == "csv") return PrintRows(item, *shape, line);
    line.Begin(item, *shape);
    line.text += R"(,"value":)";
    const bool cut = format == "table" && ElementCount(*shape) > kElementsInATable;
    RETURN_IF_ERROR(cut ? PrintStart(item, line) : PrintNested(item, *shape, line));
    line.End();
    return absl::OkStatus();
  }

  absl::Status PrintNested(const Item& item, const Shape& shape, Line& line) const {
    if (ElementCount(shape) == 0) {
      uint64_t budget = kMaxEmptyRows;
      AppendEmptyLists(shape, budget, line.text);
      return budget > 0
                 ? absl::OkStatus()
                 : LimitError(target_.path, ": ", Quote(item.name), " has too many empty rows");
    }
    const Dtype dtype = item.element_type();
    Shape index(shape.size());
    line.text.append(shape.size(), '[');
    return slice_.Read(item, [&](std::string_view bytes) {
      for (size_t at = 0; at < bytes.size(); at += DtypeBytes(dtype)) {
        AppendElement(dtype, &bytes[at], line.text);
        const size_t ended = Advance(index, shape);
        if (ended > 0) line.text.append(ended, ']');
        if (ended < shape.size()) (line.text += ',').append(ended, '[');
      }
      return line.MayFlush();
    });
  }

  absl::Status PrintStart(const Item& item, Line& line) const {
    std::string shown;
    uint64_t count = 0;
    const size_t width = DtypeBytes(item.element_type());
    const absl::Status status = slice_.Read(item, [&](std::string_view bytes) {
      for (size_t at = 0; at < bytes.size(); at += width) {
        if (++count > kElementsInATable) return absl::CancelledError("enough");
        AppendElement(item.element_type(), &bytes[at], shown);
        shown += ' ';
      }
      return absl::OkStatus();
    });
    AppendJsonString(ReplaceAll(shown, "\"", "") + "…", line.text);
    return absl::IsCancelled(status) ? absl::OkStatus() : status;
  }

  // A spreadsheet gets a row for each element.
  absl::Status PrintRows(const Item& item, const Shape& shape, Line& line) const {
    if (ElementCount(shape) > kMaxCsvElements) {
      return LimitError(target_.path, ": tensor ", Quote(item.name),
                        " has more elements than a spreadsheet has rows; use --slice or --npy");
    }
    Shape index(shape.size());
    return slice_.Read(item, [&](std::string_view bytes) {
      for (size_t at = 0; at < bytes.size(); at += DtypeBytes(item.element_type())) {
        line.Begin(item, shape);
        if (!shape.empty()) line.text += Cat(R"(,"index":[)", Join(index, ","), "]");
        AppendElement(item.element_type(), &bytes[at], line.text += R"(,"value":)");
        line.End();
        Advance(index, shape);
      }
      return absl::OkStatus();
    });
  }

  Slice slice_;
};

struct NpyPlan {
  std::string name;
  Dtype dtype = Dtype::kOpaque;
  Shape shape;
  int64_t count = 0;
};

absl::Status AddToNpyPlan(const Item& item, const Slice& slice, NpyPlan& plan) {
  if (!HasElements(item))
    return InvalidError("tensor ", Quote(item.name), " has no value: ", WhyNoValue(item));
  ASSIGN_OR_RETURN(const Shape shape, slice.ShapeIn(item.shape.value_or(Shape())));
  if (plan.count++ == 0) plan = {std::string(item.name), item.element_type(), shape, 1};
  if (item.name != plan.name) {
    return InvalidError("--npy takes one tensor, but ", Quote(plan.name), " and ", Quote(item.name),
                        " are both selected; narrow it with --name");
  }
  if (shape == plan.shape && item.dtype == plan.dtype) return absl::OkStatus();
  return InvalidError("tensor ", Quote(item.name), " changes its shape or type; choose one --step");
}

}  // namespace

std::unique_ptr<Consumer> NewValuePrinter(Context& context, const Target& target,
                                          const Slice& slice) {
  return std::make_unique<ValuePrinter>(context, target, slice);
}

absl::Status ExportNpy(Context& context, const Target& target, const Slice& slice,
                       const std::string& path) {
  Sources sources(context, target);
  RETURN_IF_ERROR(sources.Refresh(false));
  NpyPlan plan;
  RETURN_IF_ERROR(ForEachSelected(sources, [&](const HeldItem& item) {
    return At(target.path, AddToNpyPlan(*item, slice, plan));
  }));
  if (context.exit_status() != kExitDone) return absl::OkStatus();
  if (plan.count > 1) plan.shape.insert(plan.shape.begin(), plan.count);

  const bool widens = NumpyCode(plan.dtype).empty();
  ASSIGN_OR_RETURN(Destination file, Destination::Open(context.files(), path));
  std::string buffer = NpyHeader(widens ? Dtype::kFloat32 : plan.dtype, plan.shape);
  const auto write = [&](std::string_view bytes) {
    std::vector<float> floats(widens ? bytes.size() / DtypeBytes(plan.dtype) : 0);
    if (widens) ToFloats(plan.dtype, bytes.data(), floats);
    buffer +=
        widens ? std::string_view(reinterpret_cast<const char*>(floats.data()), 4 * floats.size())
               : bytes;
    return buffer.size() < (64 << 10) ? absl::OkStatus() : file.Write(std::exchange(buffer, {}));
  };
  RETURN_IF_ERROR(
      ForEachSelected(sources, [&](const HeldItem& item) { return slice.Read(*item, write); }));
  RETURN_IF_ERROR(file.Write(buffer));
  return file.Finish(context.exit_status() == kExitDone);
}

}  // namespace trainyard
