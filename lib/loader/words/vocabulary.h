#pragma once

// ModelZoo's vocabulary files, a token to a line, and the ways in which its data spells tokens.

#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"

#include "lib/base/hash.h"
#include "lib/io/file_system.h"
#include "lib/json/json.h"

namespace trainyard {

inline constexpr size_t kMaxVocabularyBytes = 256 << 20;

// The path in a config's field, in which $MODELZOO_ROOT is taken from the environment.
absl::StatusOr<std::string> AliasedPath(const Json& config, std::string_view field);

// Any thread may use one.
class VocabularyFile {
 public:
  // From the file that `field` names. With `lowers`, every token is put in lower case, here and
  // when it is looked up.
  static absl::StatusOr<std::shared_ptr<const VocabularyFile>> Load(FileSystem& files,
                                                                    const Json& config,
                                                                    std::string_view field,
                                                                    bool lowers,
                                                                    std::string_view unknown_token);

  int32_t size() const { return size_; }
  bool lowers() const { return lowers_; }
  int32_t unknown_id() const { return unknown_id_; }
  int32_t IdOf(std::string_view token) const;  // unknown_id() if it has none.
  std::optional<int32_t> FindAsSpelt(std::string_view token) const;

 private:
  struct TokenHash {
    size_t operator()(std::string_view token) const { return Hash64(token); }
  };

  std::string text_;
  absl::flat_hash_map<std::string_view, int32_t, TokenHash, std::equal_to<>> ids_;
  int32_t size_ = 0, unknown_id_ = -1;
  bool lowers_ = false;
};

size_t CountWords(std::string_view text);
std::vector<int32_t> IdsOfWords(const VocabularyFile& vocabulary, std::string_view text);

// BERT's word pieces, as ModelZoo's FullTokenizer cuts them. It strips accents whatever the case.
std::vector<int32_t> WordPieceIds(const VocabularyFile& vocabulary, std::string_view text);

// Cells that are Python lists. They are parsed, never evaluated. Errors name no place.
absl::Status ForEachListedText(std::string_view cell,
                               absl::FunctionRef<void(std::string_view)> take);
// A bare number is a list of one.
absl::StatusOr<std::vector<int32_t>> ListedIntegers(const Json& row, std::string_view column);

}  // namespace trainyard
