#include "lib/loader/words/vocabulary.h"

#include <algorithm>

#include "lib/base/environment.h"
#include "lib/base/utf8.h"
#include "lib/io/text.h"

namespace trainyard {

absl::StatusOr<std::string> AliasedPath(const Json& config, std::string_view field) {
  if (!config[field].is_string()) return InvalidError(field, " is required");
  const std::string &path = config[field].as_string(), root = Variable("MODELZOO_ROOT");
  if (root.empty() && path.find("$MODELZOO_ROOT") != std::string::npos)
    return InvalidError(field, ": set MODELZOO_ROOT to the folder cerebras/modelzoo of your copy");
  return ReplaceAll(path, "$MODELZOO_ROOT", root);
}

absl::StatusOr<std::shared_ptr<const VocabularyFile>> VocabularyFile::Load(
    FileSystem& files, const Json& config, std::string_view field, bool lowers,
    std::string_view unknown_token) {
  ASSIGN_OR_RETURN(const std::string path, AliasedPath(config, field));
  const auto vocabulary = std::make_shared<VocabularyFile>();
  std::string& text = vocabulary->text_;
  ASSIGN_OR_RETURN(text, ReadText(files, path, kMaxVocabularyBytes));
  if (!IsValidUtf8(text)) return InvalidError(path, ": ", kNotUtf8);
  if (lowers) text = LowerUtf8(text);
  if (text.ends_with('\n')) text.pop_back();
  const std::string unknown = lowers ? LowerUtf8(unknown_token) : std::string(unknown_token);
  const std::vector<std::string_view> lines = Split(text, '\n');
  vocabulary->ids_.reserve(lines.size());
  for (const std::string_view line : lines) {
    const std::string_view token = TrimAsPython(line);
    if (vocabulary->unknown_id_ < 0 && token == unknown)
      vocabulary->unknown_id_ = vocabulary->size_;
    vocabulary->ids_[token] = vocabulary->size_++;
  }
  if (vocabulary->unknown_id_ < 0) return InvalidError(path, ": lacks the token ", Quote(unknown));
  vocabulary->lowers_ = lowers;
  return vocabulary;
}

std::optional<int32_t> VocabularyFile::FindAsSpelt(std::string_view token) const {
  const auto known = ids_.find(token);
  return known != ids_.end() ? std::optional(known->second) : std::nullopt;
}

// What is found in a vocabulary of lower case was in lower case already.
int32_t VocabularyFile::IdOf(std::string_view token) const {
  if (const std::optional<int32_t> id = FindAsSpelt(token)) return *id;
  return lowers_ ? FindAsSpelt(LowerUtf8(token)).value_or(unknown_id_) : unknown_id_;
}

size_t CountWords(std::string_view text) {
  size_t count = 0;
  while (!TakePythonWord(text).empty()) ++count;
  return count;
}

std::vector<int32_t> IdsOfWords(const VocabularyFile& vocabulary, std::string_view text) {
  std::vector<int32_t> ids;
  for (std::string_view word = TakePythonWord(text); !word.empty(); word = TakePythonWord(text))
    ids.push_back(vocabulary.IdOf(word));
  return ids;
}

}  // namespace trainyard
