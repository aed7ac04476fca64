#pragma once

// The models that huggingface_hub has downloaded.

#include <string>
#include <string_view>

#include "lib/io/file_system.h"

namespace trainyard {

class HubFiles;

// Whether it has the form of one: ORG/NAME, or the bare name of an old model.
bool IsHubId(std::string_view text);

// Puts the config and the tokenizer of a model's main branch into the cache, as huggingface_hub
// does where it makes no links. Files that are there already are not fetched again. Weights, if
// they are asked for, come as safetensors where there are any, and each file passes through memory.
absl::Status FetchModel(HubFiles& hub, FileSystem& files, const std::string& hub_cache,
                        std::string_view id, bool with_weights = false);

// The folder of a hub id's snapshot in the cache; empty if there is none.
std::string FindInHubCache(FileSystem& files, const std::string& hub_cache, std::string_view id);

// The other way: the id whose snapshot a folder is, or else the path as it is.
std::string HubIdOrPath(std::string_view path);

// Where huggingface_hub keeps its downloads, by its environment variables.
std::string HubCacheFolder();

// `path` if it exists, and otherwise its folder in the cache; empty if there is neither.
std::string LocalOrCached(FileSystem& files, const std::string& hub_cache, std::string_view path);

}  // namespace trainyard
