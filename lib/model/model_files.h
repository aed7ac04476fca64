#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/model/model.h"
#include "lib/model/restore.h"

namespace trainyard {

// `name` if it is a path, or the cache's folder for a hub id if that has what is needed; else
// empty.
absl::StatusOr<std::string> FindModelFolder(FileSystem& files, const std::string& name,
                                            bool needs_weights, bool may_fetch);

// The last adapter's base, which the next adapter of a run need not read again.
struct KeptBase {
  std::string identity;
  std::shared_ptr<MatrixStore> matrices;
};

struct OpenOptions {
  Json config;  // config.json keys that override the checkpoint's.
  // A folder or a hub id: an adapter's base, by default the one that its config names; or the model
  // whose config and tokenizer serve for weights that were saved without any.
  std::string base_model;
  std::string base_hint;  // Tried if that is not here.
  RestoreOptions restore;
  bool fetch = false;  // Whether a base that is not here may come from the hub.
  std::shared_ptr<KeptBase> kept = std::make_shared<KeptBase>();  // Copies share it.
};

// A checkpoint of any layout, understood as far as its headers and configs go. No weight is read
// before Load.
class ModelFiles {
 public:
  // Borrows `files`. `path` is a checkpoint's folder, or its weights file.
  static absl::StatusOr<ModelFiles> Open(FileSystem& files, const std::string& path,
                                         const OpenOptions& options);

  const ModelSpec& config() const { return config_; }
  bool is_t5x() const { return store_.is_t5x(); }
  const TensorStore& store() const { return store_; }  // The base's, for an adapter.
  const std::optional<TensorStore>& adapter() const { return adapter_; }

  // Folders that may hold its tokenizer, nearest first.
  const std::vector<std::string>& folders() const { return folders_; }

  // All that was read apart from the weights and that bears on results.
  const Json& settings() const { return settings_; }

  // What the user should be told, so far: stock values assumed, weights drawn at random.
  std::vector<std::string> TakeNotes() { return std::exchange(notes_, {}); }

  absl::StatusOr<std::unique_ptr<Model>> Load(const LoadOptions& options);

 private:
  ModelFiles(std::string path, TensorStore store)
      : path_(std::move(path)), store_(std::move(store)) {}
  absl::Status OpenBase(FileSystem& files, const OpenOptions& options);
  absl::Status FindConfig(FileSystem& files, const OpenOptions& options);
  std::shared_ptr<MatrixStore> BaseMatrices(const LoadOptions& options);
  absl::Status ReadConfig(FileSystem& files, const std::string& folder, const Json& overrides);

  std::string path_;
  TensorStore store_;
  std::optional<TensorStore> adapter_;
  ModelSpec config_;
  RestoreOptions restore_;
  std::shared_ptr<KeptBase> kept_;
  std::string base_version_;  // Empty unless the base may be kept.
  Json settings_;
  std::vector<std::string> folders_, notes_;
};

// The folder itself, or the one that a weights file is in.
std::string FolderOfCheckpoint(FileSystem& files, const std::string& path);

}  // namespace trainyard
