#include "lib/arch/hub_cache.h"

#include <algorithm>

#include "lib/base/environment.h"
#include "lib/base/regex.h"
#include "lib/io/path.h"
#include "lib/io/store/hub_files.h"

namespace trainyard {
namespace {

constexpr size_t kMaxFetchedBytes = 256 << 20, kMaxFetchedWeightBytes = size_t{32} << 30;
constexpr std::string_view kFetchedFiles[] = {"config.json",
                                              "generation_config.json",
                                              "preprocessor_config.json",
                                              "processor_config.json",
                                              "tokenizer.json",
                                              "tokenizer_config.json",
                                              "special_tokens_map.json",
                                              "added_tokens.json",
                                              "vocab.json",
                                              "vocab.txt",
                                              "merges.txt",
                                              "tokenizer.model",
                                              "spiece.model",
                                              "sentencepiece.bpe.model",
                                              "chat_template.jinja",
                                              "chat_template.json"};

bool IsWeightFile(std::string_view name, bool safetensors) {
  static const Regex safe = *Regex::Compile(R"(^model[\w.-]*\.safetensors(\.index\.json)?\z)");
  static const Regex pickled = *Regex::Compile(R"(^pytorch_model[\w-]*\.bin(\.index\.json)?\z)");
  return (safetensors ? safe : pickled).FoundIn(name);
}

std::string CacheEntry(const std::string& hub_cache, std::string_view id) {
  return JoinPath(hub_cache, Cat("models--", ReplaceAll(id, "/", "--")));
}

}  // namespace

std::string HubIdOrPath(std::string_view path) {
  constexpr std::string_view kStart = "models--";
  const std::string_view snapshots = DirName(path), model = BaseName(DirName(snapshots));
  if (BaseName(snapshots) != "snapshots" || !model.starts_with(kStart)) return std::string(path);
  return ReplaceAll(model.substr(kStart.size()), "--", "/");
}

std::string HubCacheFolder() { return HubCacheFolder(Variable); }

bool IsHubId(std::string_view text) {
  static const Regex pattern =
      *Regex::Compile(R"(^(?!.*(--|\.\.))(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}\z)");
  return pattern.FoundIn(text);
}

absl::Status FetchModel(HubFiles& hub, FileSystem& files, const std::string& hub_cache,
                        std::string_view id, bool with_weights) {
  if (hub_cache.empty()) return InvalidError("there is no hub cache; set HF_HOME");
  const std::string model = Cat("hf://", id, id.find('/') == std::string_view::npos ? "@main" : "");
  ASSIGN_OR_RETURN(const std::string commit, hub.CommitOf(model));
  ASSIGN_OR_RETURN(const std::vector<FileInfo> offered, hub.List(model));
  const std::string entry = CacheEntry(hub_cache, id);
  bool has_any = false;
  const bool has_safetensors = std::ranges::any_of(
      offered, [](const FileInfo& file) { return IsWeightFile(file.name, true); });
  for (const FileInfo& file : offered) {
    const bool is_weights = with_weights && IsWeightFile(file.name, has_safetensors);
    if (file.is_folder || (!is_weights && std::ranges::count(kFetchedFiles, file.name) == 0))
      continue;
    has_any = true;
    const std::string path = JoinPath(entry, Cat("snapshots/", commit, "/", file.name));
    if (files.IsFile(path)) continue;
    ASSIGN_OR_RETURN(const std::string bytes,
                     hub.ReadFile(JoinPath(model, file.name),
                                  is_weights ? kMaxFetchedWeightBytes : kMaxFetchedBytes));
    RETURN_IF_ERROR(files.PutAtomic(path, bytes));
  }
  if (!has_any) return MissingError(model, ": has neither a config.json nor a tokenizer");
  // Last, so that a fetch that fails leaves the branch at a whole snapshot.
  return files.PutIfChanged(JoinPath(entry, "refs/main"), commit);
}

std::string FindInHubCache(FileSystem& files, const std::string& hub_cache, std::string_view id) {
  if (hub_cache.empty()) return "";
  const std::string entry = CacheEntry(hub_cache, id);
  const std::string snapshots = JoinPath(entry, "snapshots");
  const absl::StatusOr<std::string> main = files.ReadFile(JoinPath(entry, "refs/main"), 256);
  if (main.ok() && StaysInside(Trim(*main))) return JoinPath(snapshots, Trim(*main));
  const std::vector<FileInfo> found = files.ListOrEmpty(snapshots);
  const auto newest = std::ranges::max_element(found, {}, &FileInfo::modified_ns);
  return newest == found.end() ? "" : JoinPath(snapshots, newest->name);
}

std::string LocalOrCached(FileSystem& files, const std::string& hub_cache, std::string_view path) {
  return files.Stat(path).ok() ? std::string(path) : FindInHubCache(files, hub_cache, path);
}

}  // namespace trainyard
