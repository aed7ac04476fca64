#pragma once

// The secrets in a record or a config.

#include "lib/base/secrets.h"
#include "lib/json/json.h"

namespace trainyard {

// Moves every secret of `record` to `secrets`, and leaves its mark. Says whether there was one.
bool HideSecrets(Json& record, Secrets& secrets);

// The same for the value of one setting that is only to be shown.
void HideSecretsOfSetting(std::string_view name, Json& value);

// Puts back the values that are at hand. Says whether there was one.
bool RevealSecrets(Json& value, const Secrets& secrets);

// Removes each member whose whole value is a mark, which a trainer would take for the secret.
void DropHiddenSettings(Json& config);

// The names in the marks of `text`, each once.
std::vector<std::string> HiddenNames(std::string_view text);

}  // namespace trainyard
