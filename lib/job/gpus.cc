#include "lib/job/gpus.h"

#include <algorithm>

#include "absl/strings/ascii.h"

#include "lib/base/suggest.h"
#include "lib/job/job.h"
#include "lib/json/parse.h"
#include "lib/json/paths.h"
#include "lib/json/yaml.h"

namespace trainyard {
namespace {

constexpr std::string_view kGpuRows =
#include "lib/job/gpus.jsonl.inc"
    ;

constexpr Field Rate(std::string_view name, bool required) {
  return {.name = name, .type = FieldType::kNumber, .min = 1e-3, .max = 1e9, .required = required};
}
constexpr Field kGpuFields[] = {
    {.name = "name", .type = FieldType::kText, .required = true},
    Rate("memory_mib", true),
    Rate("tflops", true),
    Rate("float32_tflops", false),
    Rate("memory_gb_per_second", true),
    Rate("link_gb_per_second", false),
    Rate("usd_per_gpu_hour", false),
    {.name = "per_node", .type = FieldType::kInt, .min = 1, .max = 1024},
    {.name = "linked", .type = FieldType::kInt, .min = 1, .max = 1 << 20},
    Rate("network_gbit_per_node", false),
    Rate("compute_capability", false),
    {"bfloat16", FieldType::kBool},
    {"fp8", FieldType::kBool},
    {"source", FieldType::kText},
    {"aliases", FieldType::kTexts},
    {"resource", FieldType::kText},
    {"product", FieldType::kText},
};

// The words that tell GPUs apart, sorted.
std::string GpuKey(std::string_view name) {
  constexpr std::string_view kNoise[] = {"",         "nvidia", "tesla",      "geforce", "amd",
                                         "instinct", "intel",  "generation", "oam"};
  std::string text = ReplaceAll(Lower(name), " gb", "gb");
  std::ranges::replace_if(
      text, [](char c) { return !absl::ascii_isalnum(c); }, ' ');
  std::vector<std::string_view> words = Split(text, ' ');
  std::erase_if(words, [&](std::string_view word) { return std::ranges::count(kNoise, word) > 0; });
  for (std::string_view& word : words) {
    if (word.starts_with("sxm")) word = "sxm";
  }
  std::ranges::sort(words);
  return Join(words, " ");
}

}  // namespace

GpuList::GpuList() {
  for (const std::string_view line : Split(Trim(kGpuRows), '\n')) {
    Add(ParseJson(line, "gpus.jsonl", 0).value(), "gpus.jsonl").IgnoreError();
  }
}

absl::Status GpuList::Add(Json row, std::string_view file) {
  Warnings warnings;
  RETURN_IF_ERROR(CheckFields(kGpuFields, {file, ""}, row, warnings));
  if (!warnings.empty()) return InvalidError(warnings.front());
  Gpu gpu = {
      .name = row["name"].as_string(),
      .memory_bytes = row["memory_mib"].as_double() * (1 << 20),
      .flops = row["tflops"].as_double() * 1e12,
      .float32_flops = NumberOr(row["float32_tflops"], row["tflops"].as_double() / 16) * 1e12,
      .memory_bytes_per_second = row["memory_gb_per_second"].as_double() * 1e9,
      .link_bytes_per_second = NumberOr(row["link_gb_per_second"], 31) * 1e9,
      .per_node = IntOr(row["per_node"], 8),
      .linked = IntOr(row["linked"], 0),
      .network_bytes_per_second = NumberOr(row["network_gbit_per_node"], 100) * 1e9 / 8,
      .capability = NumberOr(row["compute_capability"], 0),
      .has_bfloat16 = BoolOr(row["bfloat16"], true),
      .has_fp8 = BoolOr(row["fp8"], NumberOr(row["compute_capability"], 0) >= 8.9),
      .usd_per_hour = NumberOr(row["usd_per_gpu_hour"], 0)};
  gpu.resource = TextOr(row["resource"], kNvidiaGpuResource);
  gpu.product = TextOr(row["product"]);
  gpu.aliases = TextsOf(row["aliases"]);
  gpu.row = std::move(row);
  const auto same = std::ranges::find(gpus_, gpu.name, &Gpu::name);
  (same == gpus_.end() ? gpus_.emplace_back() : *same) = std::move(gpu);
  return absl::OkStatus();
}

absl::Status GpuList::AddFile(FileSystem& files, std::string_view path) {
  ASSIGN_OR_RETURN(const Json rows, ReadYamlFile(files, path));
  for (Json row : AsList(rows)) {
    if (const absl::StatusOr<const Gpu*> known = Find(TextOr(row["name"])); known.ok()) {
      row.Erase("name");
      Json changed = (*known)->row;
      Overlay(changed, row);
      row = std::move(changed);
    }
    RETURN_IF_ERROR(Add(std::move(row), path));
  }
  return absl::OkStatus();
}

absl::StatusOr<const Gpu*> GpuList::Find(std::string_view name) const {
  for (const Gpu& gpu : gpus_) {
    if (gpu.name == name || std::ranges::count(gpu.aliases, name) > 0) return &gpu;
  }
  const std::string key = GpuKey(name);
  std::vector<std::string_view> names;
  for (const Gpu& gpu : gpus_) {
    const size_t first = names.size();
    names.emplace_back(gpu.name);
    names.insert(names.end(), gpu.aliases.begin(), gpu.aliases.end());
    for (size_t i = first; i < names.size(); ++i) {
      if (GpuKey(names[i]) == key) return &gpu;
    }
  }
  return MissingError(Quote(name), " is no known GPU", DidYouMean(name, names),
                      "; `estimate gpus` lists them, and --gpu-file adds more");
}

}  // namespace trainyard
