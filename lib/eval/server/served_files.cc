#include "lib/eval/server/served_files.h"

#include <algorithm>

#include "lib/arch/hub_cache.h"
#include "lib/arch/models.h"
#include "lib/arch/outline.h"
#include "lib/io/path.h"
#include "lib/json/parse.h"
#include "lib/run/checkpoints.h"

namespace trainyard {
namespace {

// A server must hold a scored text whole and write one more token, and SGLang keeps 6 to spare.
constexpr int64_t kSparePositions = 8;

// Nearest first.
std::vector<std::string> FoldersOfServedModel(FileSystem& files, const EvalRequest& request,
                                              const std::string& path) {
  std::vector<std::string> folders;
  if (!path.empty()) {
    folders.push_back(FolderOfCheckpoint(files, path));
    const Json adapter =
        ReadJsonFile(files, JoinPath(folders[0], "adapter_config.json")).value_or(Json());
    const std::string_view named = TextOr(adapter["base_model_name_or_path"]);
    if (request.open.base_model.empty() && !named.empty() && !IsUrl(named))
      folders.push_back(LocalOrCached(files, HubCacheFolder(), named));
  }
  folders.push_back(request.open.base_model);
  if (StepInName(path)) folders.emplace_back(DirName(files.Canonical(folders[0])));
  folders.push_back(request.open.base_hint);
  if (!request.tokenizer.empty()) folders.push_back(FolderOfCheckpoint(files, request.tokenizer));
  std::erase_if(folders, [&](const std::string& folder) {
    return folder.empty() || !files.IsFolder(folder);
  });
  return folders;
}

absl::StatusOr<std::unique_ptr<Tokenizer>> TokenizerOfServedModel(
    FileSystem& files, const EvalRequest& request, std::span<const std::string> folders) {
  const int extra_ids = static_cast<int>(request.extra_ids.value_or(0));
  if (!request.tokenizer.empty()) return LoadTokenizer(files, request.tokenizer, extra_ids);
  for (const std::string& folder : folders) {
    absl::StatusOr<std::unique_ptr<Tokenizer>> tokenizer = LoadTokenizer(files, folder, extra_ids);
    if (!absl::IsNotFound(tokenizer.status())) return tokenizer;
  }
  return MissingError("its tokenizer is not here; name it with --tokenizer");
}

}  // namespace

absl::StatusOr<std::unique_ptr<ServedFiles>> ServedFiles::Open(FileSystem& files,
                                                               const EvalRequest& request,
                                                               const std::string& path,
                                                               size_t server_positions) {
  std::unique_ptr<ServedFiles> open(new ServedFiles(files, request));
  const std::vector<std::string> folders = FoldersOfServedModel(files, request, path);
  ModelSpec& outline = open->outline_;
  const auto has_config = [&](const std::string& folder) {
    return files.IsFile(ConfigFileIn(folder));
  };
  if (const auto found = std::ranges::find_if(folders, has_config); found != folders.end()) {
    open->config_folder_ = *found;
    ASSIGN_OR_RETURN(outline, ReadDecoderOutline(files, *found));
  }
  ASSIGN_OR_RETURN(open->tokenizer_, TokenizerOfServedModel(files, request, folders));
  outline.vocab_size = std::max<int64_t>(outline.vocab_size, open->tokenizer_->size());
  const int64_t own = outline.max_positions > 0 ? outline.max_positions : INT32_MAX;
  const int64_t held = server_positions > 0 ? static_cast<int64_t>(server_positions) : own;
  outline.max_positions =
      held == INT32_MAX ? 0 : std::max<int64_t>(std::min(own, held - kSparePositions), 1);
  return open;
}

absl::StatusOr<TextTools> ServedFiles::ToolsFor(const Task& task) {
  if (task["chat"] != true) return TextTools{*tokenizer_};
  if (!chat_) {
    ASSIGN_OR_RETURN(chat_, ChatTemplate::Load(files_, *tokenizer_, request_.chat_template,
                                               request_.chat_template_kwargs));
  }
  return TextTools{*tokenizer_, &*chat_};
}

absl::StatusOr<DecodingRules> ServedFiles::RulesOf(const Task& task) const {
  if (task.type != TaskType::kGenerate || config_folder_.empty()) return DecodingRules();
  return ReadDecodingRules(files_, config_folder_, outline_.vocab_size);
}

}  // namespace trainyard
