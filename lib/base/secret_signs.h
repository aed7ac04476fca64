#pragma once

// What shows that some text is a secret, and where it lies. secrets.h is the way in for others.

#include <optional>
#include <string>
#include <string_view>

namespace trainyard {

struct SecretPlace {
  size_t begin, end;
};

// Where the letters, digits, "_", "." and "-" that start at `at` end.
size_t EndOfName(std::string_view text, size_t at);

// "--db.userPassword" gives "DB_USER_PASSWORD".
std::string AsVariableName(std::string_view name);

// Whether what a secret's name is set to is one, and no switch, reference or word of a vocabulary.
bool IsSecretValue(std::string_view name, std::string_view value);

// By its form alone, as hf_... and ghp_... have it.
bool IsWellKnownToken(std::string_view word);

// `at` follows a "://".
std::optional<SecretPlace> UrlPassword(std::string_view text, size_t at, bool is_web);

// The value that follows a secret's `name`, which ends at `at`. "NAME: words" has none, since that
// is how a message names a place.
std::optional<SecretPlace> ValueAfter(std::string_view name, std::string_view text, size_t at);

// What the programs that people log in with take after `word`, which ends at `at`: `wandb login
// KEY`, `docker login -p PASSWORD`, `curl -u USER:PASSWORD`, and the signature of a URL.
std::optional<SecretPlace> UnnamedSecretAfter(std::string_view word, std::string_view text,
                                              size_t at);

}  // namespace trainyard
