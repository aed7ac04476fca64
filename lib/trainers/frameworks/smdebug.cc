// The JSON of smdebug's hook.

#include "lib/trainers/trainer.h"

namespace trainyard {
namespace {

constexpr std::string_view kSmdebugTable = R"yaml(
marks: [LocalPath, HookParameters, CollectionConfigurations]
defaults: {LocalPath: /opt/ml/output/tensors}
keys:
  debug.path: {key: LocalPath}
  debug.tensorboard_path: {key: HookParameters.tensorboard_dir}

)yaml";

constexpr ConfigVariable kSmdebugVariables[] = {{"SMDEBUG_CONFIG_FILE_PATH", true}};

absl::Status DecodeHook(const DialectInput& input, Json& settings) {
  SetPath(settings, "debug.hook", input.config);
  for (const Json& collection : input.config["CollectionConfigurations"].items()) {
    if (!collection["CollectionName"].is_string())
      return InvalidError("a collection lacks its CollectionName");
  }
  const Json& exports = input.config["HookParameters"]["export_tensorboard"];
  if ((exports == true || Lower(TextOr(exports)) == "true") &&
      kDebug.tensorboard_path.JsonIn(settings).is_null()) {
    SetPath(settings, "debug.tensorboard_path", Cat(kDebug.path.In(settings), "/tensorboard"));
  }
  return absl::OkStatus();
}

}  // namespace

const Trainer kSmdebug = {.name = "smdebug",
                          .extension = ".json",
                          .table = kSmdebugTable,
                          .variables = kSmdebugVariables,
                          .decode = DecodeHook};

}  // namespace trainyard
