// The verb `values`, as records.

#include "cmd/read-tensors/item_printer.h"
#include "cmd/read-tensors/verbs.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

constexpr uint64_t kMaxCsvElements = 1 << 20, kMaxEmptyRows = 1 << 20;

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
    return item.has_elements() || (item.detail != nullptr && item.saved != Saved::kReductions);
  }
  std::vector<std::string> CsvColumns() const override { return {"index", "value"}; }

  absl::Status Print(const Item& item, Line& line) const override {
    const bool is_plain_scalar =
        item.stored == nullptr && item.shape && item.shape->empty() && slice_.is_all();
    if (!item.has_elements() || is_plain_scalar) {
      line.Begin(item, item.shape);
      line.text += R"(,"value":)";
      item.has_elements() ? AppendElement(item.element_type(), item.bytes.data(), line.text)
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

}  // namespace

std::unique_ptr<Consumer> NewValuePrinter(Context& context, const Target& target,
                                          const Slice& slice) {
  return std::make_unique<ValuePrinter>(context, target, slice);
}

}  // namespace trainyard
