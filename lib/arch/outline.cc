#include "lib/arch/outline.h"

#include <algorithm>

#include "lib/arch/models.h"

namespace trainyard {

absl::StatusOr<ModelSpec> ReadDecoderOutline(FileSystem& files, const std::string& folder) {
  ASSIGN_OR_RETURN(Json config, ReadConfigFile(files, ConfigFileIn(folder)));
  RETURN_IF_ERROR(AddGenerationTokens(files, folder, config));
  if (config["is_encoder_decoder"] == true)
    return UnsupportedError(folder, ": is an encoder-decoder, and a server takes only decoders");
  const auto stated = [&](std::string_view key) -> const Json& {
    return config[key].is_null() ? config["text_config"][key] : config[key];
  };
  const auto count = [&](std::string_view key) {
    return std::clamp<int64_t>(IntOr(stated(key), 0), 0, INT32_MAX);
  };
  ModelSpec outline;
  outline.vocab_size = count("vocab_size");
  outline.max_positions = count("max_position_embeddings");
  if (outline.max_positions == 0) outline.max_positions = count("n_positions");
  const Json& ends = stated("eos_token_id");
  for (const Json& end : AsList(ends)) {
    if (IntOr(end, -1) >= 0 && end.as_int() <= INT32_MAX)
      outline.end_tokens.push_back(static_cast<int32_t>(end.as_int()));
  }
  return outline;
}

}  // namespace trainyard
