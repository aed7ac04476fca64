#include "lib/formats/checkpoint/tensor_store.h"

#include <algorithm>
#include <map>

#include "lib/base/regex.h"
#include "lib/formats/checkpoint/flax_msgpack.h"
#include "lib/formats/checkpoint/gguf.h"
#include "lib/formats/checkpoint/jax_checkpoint.h"
#include "lib/formats/checkpoint/npy.h"
#include "lib/formats/checkpoint/pytorch.h"
#include "lib/formats/checkpoint/safetensors.h"
#include "lib/formats/checkpoint/shards.h"
#include "lib/formats/wire/zip.h"
#include "lib/io/path.h"
#include "lib/json/parse.h"
#include "lib/kernels/parallel.h"

namespace trainyard {
namespace {

constexpr size_t kStoreHeadBytes = 512;
constexpr int kMaxStoreFolderDepth = 40;

struct Container {
  std::string_view format;
  bool (*recognises)(std::string_view head);
  absl::StatusOr<StoreContents> (*read)(FileSystem& files, const std::shared_ptr<const File>& file);
};

bool LooksLikeTensorFlowCheckpoint(std::string_view head) {
  return head.starts_with("model_checkpoint_path");
}

absl::Status TensorFlowCheckpointError(std::string_view path) {
  return UnsupportedError(path,
                          ": is a TensorFlow (Mesh TensorFlow) checkpoint, which is not read; "
                          "convert it with T5X's convert_tf_checkpoint script, or use the model's "
                          "safetensors release");
}

constexpr Container kContainers[] = {
    {"safetensors", LooksLikeSafetensors, ReadSafetensors},
    {"gguf", LooksLikeGguf, ReadGguf},
    {"numpy", LooksLikeNpy, ReadNpyStore},
    {"numpy", LooksLikeNpz, ReadNpz},
    {"pytorch", LooksLikeZip, ReadPytorchZip},
    {"pytorch", LooksLikeLegacyPytorch, ReadLegacyPytorch},
    {"t5x", LooksLikeFlaxMsgpack, ReadFlaxCheckpoint},
    {"orbax", LooksLikeOrbaxMetadata, ReadOrbaxCheckpoint},
    {"tensorflow", LooksLikeTensorFlowCheckpoint,
     [](FileSystem&, const SharedFile& file) -> absl::StatusOr<StoreContents> {
       return TensorFlowCheckpointError(file->path());
     }},
};

constexpr std::string_view kTensorExtensions[] = {".safetensors", ".pt",  ".pth", ".ckpt",
                                                  ".npy",         ".npz", ".gguf"};

// In order of preference.
constexpr std::string_view kWeightNames[] = {"model.safetensors",
                                             "model.safetensors.index.json",
                                             "pytorch_model.bin",
                                             "pytorch_model.bin.index.json",
                                             "adapter_model.safetensors",
                                             "adapter_model.bin",
                                             "state/_METADATA",
                                             "default/_METADATA",
                                             "items/_METADATA",
                                             "_METADATA",
                                             "state/checkpoint",
                                             "default/checkpoint",
                                             "checkpoint"};

struct OpenedContainer {
  std::string_view format;
  StoreContents contents;
};

bool ByTensorName(const Tensor& a, const Tensor& b) { return a.name < b.name; }

absl::StatusOr<OpenedContainer> OpenContainer(FileSystem& files, std::string_view path) {
  ASSIGN_OR_RETURN(const std::shared_ptr<const File> file, files.Open(path));
  ASSIGN_OR_RETURN(const std::string head, file->ReadHead(kStoreHeadBytes));
  for (const Container& container : kContainers) {
    if (!container.recognises(head)) continue;
    ASSIGN_OR_RETURN(StoreContents contents, container.read(files, file));
    contents.paths.emplace_back(path);
    return OpenedContainer{container.format, std::move(contents)};
  }
  return InvalidError(path, ": is not a safetensors, PyTorch, NumPy, GGUF, T5X or Orbax file");
}

// The index of a sharded checkpoint maps each tensor's name to a file beside it.
absl::StatusOr<OpenedContainer> OpenShards(FileSystem& files, std::string_view index_path) {
  ASSIGN_OR_RETURN(const Json index, ReadJsonFile(files, index_path));
  std::map<std::string, std::vector<std::string_view>> names_by_shard;
  for (const auto& [name, shard] : index["weight_map"].members()) {
    if (!shard.is_string() || !StaysInside(shard.as_string())) {
      return InvalidError(index_path, ": tensor ", Quote(name), ": ", Describe(shard),
                          " is not a file in the checkpoint's folder");
    }
    names_by_shard[shard.as_string()].push_back(name);
  }
  if (names_by_shard.empty()) return InvalidError(index_path, ": has no weight_map");

  OpenedContainer all = {.contents = {.paths = {std::string(index_path)}}};
  for (const auto& [shard, names] : names_by_shard) {
    const std::string path = JoinPath(DirName(index_path), shard);
    if (!files.IsFile(path)) {
      return DamagedError(path, ": this shard is missing, though ", BaseName(index_path),
                          " lists it");
    }
    ASSIGN_OR_RETURN(OpenedContainer opened, OpenContainer(files, path));
    std::vector<Tensor>& found = opened.contents.tensors;
    std::sort(found.begin(), found.end(), ByTensorName);
    for (const std::string_view name : names) {
      const auto tensor = std::ranges::lower_bound(found, name, {}, &Tensor::name);
      if (tensor == found.end() || tensor->name != name) {
        return DamagedError(path, ": lacks tensor ", Quote(name), ", which the index puts there");
      }
      all.contents.tensors.push_back(*tensor);
    }
    all.format = opened.format;
    all.contents.paths.push_back(path);
  }
  return all;
}

struct RankFiles {
  std::string folder;
  std::vector<std::string> names;
  std::string_view format;
  ShardReader read;
};

// Trainers keep the ranks' files of a step in a folder within its own.
std::optional<RankFiles> FindRankFiles(FileSystem& files, std::string_view folder,
                                       bool descends = true) {
  static const std::tuple<Regex, std::string_view, ShardReader> layouts[] = {
      {*Regex::Compile(R"(\.distcp$)"), "pytorch", ReadDistributedCheckpoint},
      {*Regex::Compile(R"(^shard-\d+-model-.*\.safetensors$)"), "safetensors",
       ReadSafetensorsRanks},
      {*Regex::Compile(R"(^model_world_size_\d+_rank_\d+\.pt$)"), "pytorch", ReadDtensorRanks},
      {*Regex::Compile(R"(zero_pp_rank_\d+_mp_rank_\d+_\w+_states\.pt$)"), "pytorch",
       ReadZeroCheckpoint}};
  RankFiles found = {std::string(folder)};
  std::string inner;
  for (const FileInfo& entry : files.ListOrEmpty(folder)) {
    if (!entry.is_folder) {
      found.names.push_back(entry.name);
    } else if (entry.name == "pytorch_model_fsdp_0" || entry.name == "actor" ||
               entry.name == "sharded" ||
               (entry.name.starts_with("global_step") &&
                BaseName(folder).starts_with("checkpoint-"))) {
      inner = JoinPath(folder, entry.name);
    }
  }
  for (const auto& [pattern, format, read] : layouts) {
    if (std::ranges::any_of(found.names, std::bind_front(&Regex::FoundIn, &pattern)))
      return RankFiles{found.folder, found.names, format, read};
  }
  return descends && !inner.empty() ? FindRankFiles(files, inner, false) : std::nullopt;
}

absl::Status NoWeightsError(FileSystem& files, std::string_view folder) {
  ASSIGN_OR_RETURN(const std::vector<FileInfo> entries, files.List(folder));
  if (entries.empty()) return MissingError(folder, ": the folder is empty");
  for (const FileInfo& entry : entries) {
    if (entry.name.find("-of-0") != std::string::npos) {
      return MissingError(folder, ": holds shards such as ", entry.name,
                          " but not their .index.json file");
    }
  }
  return MissingError(folder, ": holds no model.safetensors, pytorch_model.bin or other weights");
}

absl::StatusOr<OpenedContainer> OpenFileOrFolder(FileSystem& files, std::string_view path) {
  const std::optional<std::string> start =
      files.IsFolder(path) ? FindWeights(files, path) : std::string(path);
  if (start && BaseName(*start) != ".metadata")
    return start->ends_with(".index.json") ? OpenShards(files, *start)
                                           : OpenContainer(files, *start);
  const std::optional<RankFiles> ranks = FindRankFiles(files, start ? DirName(path) : path);
  if (!ranks) return NoWeightsError(files, start ? DirName(path) : path);
  ASSIGN_OR_RETURN(StoreContents contents, ranks->read(files, ranks->folder, ranks->names));
  return OpenedContainer{ranks->format, std::move(contents)};
}

absl::Status AddFilesBelow(FileSystem& files, const std::string& folder, int depth,
                           std::vector<std::string>& paths) {
  if (depth > kMaxStoreFolderDepth) return LimitError(folder, ": folders nest too deeply");
  ASSIGN_OR_RETURN(const std::vector<FileInfo> entries, files.List(folder));
  for (const FileInfo& entry : entries) {
    std::string path = JoinPath(folder, entry.name);
    if (entry.is_folder) {
      RETURN_IF_ERROR(AddFilesBelow(files, path, depth + 1, paths));
    } else {
      paths.push_back(std::move(path));
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::optional<std::string> FindWeights(FileSystem& files, std::string_view folder) {
  bool found[std::size(kWeightNames)];
  ParallelFor(
      std::size(found),
      [&](size_t i, int) { found[i] = files.IsFile(JoinPath(folder, kWeightNames[i])); },
      files.UsefulReaders(folder));
  const size_t first = std::ranges::find(found, true) - found;
  return first == std::size(found) ? std::nullopt
                                   : std::optional(JoinPath(folder, kWeightNames[first]));
}

bool HoldsTensors(FileSystem& files, std::string_view folder) {
  return FindWeights(files, folder) || FindRankFiles(files, folder);
}

bool HasTensorExtension(std::string_view name) {
  return std::ranges::count(kTensorExtensions, Extension(name)) > 0;
}

absl::StatusOr<TensorStore> TensorStore::Open(FileSystem& files, std::string_view path) {
  if (path.ends_with(".index") || files.IsFile(Cat(path, ".index"))) {
    return TensorFlowCheckpointError(path);
  }
  ASSIGN_OR_RETURN(OpenedContainer opened, OpenFileOrFolder(files, path));
  TensorStore store;
  store.files_ = &files;
  store.path_ = path;
  store.format_ = opened.format;
  store.contents_ = std::move(opened.contents);
  std::stable_sort(store.contents_.tensors.begin(), store.contents_.tensors.end(), ByTensorName);
  return store;
}

const Tensor* TensorStore::Find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(tensors(), name, {}, &Tensor::name);
  return found != tensors().end() && found->name == name ? &*found : nullptr;
}

absl::StatusOr<std::vector<std::string>> TensorStore::BackingFiles() const {
  std::vector<std::string> paths;
  for (const std::string& path : contents_.paths) {
    if (files_->IsFolder(path)) {
      RETURN_IF_ERROR(AddFilesBelow(*files_, path, 0, paths));
    } else if (files_->IsFile(path)) {
      paths.push_back(path);
    }
  }
  std::sort(paths.begin(), paths.end());
  paths.erase(std::unique(paths.begin(), paths.end()), paths.end());
  return paths;
}

}  // namespace trainyard
