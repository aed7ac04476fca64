#include "lib/trial/hook.h"

#include <cstdlib>

#include "lib/base/environment.h"
#include "lib/json/field_reader.h"
#include "lib/json/parse.h"

namespace trainyard {

absl::StatusOr<Json> ReadHook(FileSystem& files, const std::string& path) {
  ASSIGN_OR_RETURN(Json hook, ReadJsonFile(files, path, 1 << 20));
  if (!hook.is_object())
    return InvalidError(path, ": a hook config is an object, not ", Describe(hook));
  return hook;
}

absl::StatusOr<std::string> TrialOfHook(FileSystem& files, std::string hook_path) {
  if (const std::string named = Variable(kHookVariable); hook_path.empty()) {
    hook_path = named.empty() ? "/opt/ml/input/config/debughookconfig.json" : named;
    if (!files.IsFile(hook_path))
      return MissingError(hook_path, ": there is no hook config; set ", kHookVariable,
                          " or give --hook");
  }
  ASSIGN_OR_RETURN(const Json hook, ReadHook(files, hook_path));
  FieldReader fields(hook, hook_path);
  const std::string root = fields.Text("LocalPath").value_or("/opt/ml/output/tensors");
  RETURN_IF_ERROR(fields.status());
  return root;
}

}  // namespace trainyard
