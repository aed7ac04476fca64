#include "lib/trial/item.h"

#include <algorithm>

namespace trainyard {

Mode ModeNamed(std::string_view name) {
  const auto* found = std::ranges::find(kModeNames, Lower(name));
  return static_cast<Mode>(found == std::end(kModeNames) ? 0 : found - kModeNames);
}

std::string_view SavedName(Saved saved) {
  constexpr std::string_view kNames[] = {"value",           "text",       "histogram",
                                         "hyperparameters", "image",      "audio",
                                         "binary",          "reductions", "shape"};
  return kNames[static_cast<int>(saved)];
}

std::optional<double> Item::scalar() const {
  double number = 0;
  if (has_numbers() && count() == 1 && ReadDoubles(0, {&number, 1}).ok()) return number;
  return std::nullopt;
}

absl::StatusOr<std::string_view> Item::View(uint64_t first, uint64_t elements,
                                            std::string& scratch) const {
  const size_t width = DtypeBytes(element_type()), size = elements * width;
  if (stored == nullptr) return bytes.substr(first * width, size);
  if (scratch.size() < size) scratch.resize(size);
  RETURN_IF_ERROR(stored->ReadBytes(first, {scratch.data(), size}));
  return std::string_view(scratch.data(), size);
}

absl::Status Item::ReadDoubles(uint64_t first, std::span<double> out) const {
  if (stored != nullptr) return stored->ReadDoubles(first, out);
  ToDoubles(element_type(), bytes.data() + first * DtypeBytes(element_type()), out);
  return absl::OkStatus();
}

std::string WhyNoValue(const Item& item) {
  const std::string shape = item.shape ? Cat("its shape ", ShapeText(*item.shape)) : "";
  if (item.saved == Saved::kShape) return Cat("only ", shape, " was saved");
  if (item.saved == Saved::kValue) return Cat("its elements are ", DtypeName(item.element_type()));
  if (item.saved != Saved::kReductions) return Cat("it holds ", SavedName(item.saved), " data");
  std::vector<std::string_view> names;
  for (const auto& [name, value] : item.detail->members()) names.push_back(name);
  return Cat("only ", shape, item.shape ? " and " : "", "reductions were saved (",
             Join(names, ", "), "); see the verb stats");
}

}  // namespace trainyard
