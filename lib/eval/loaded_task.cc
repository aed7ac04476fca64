#include "lib/eval/loaded_task.h"

#include <numeric>

#include "lib/base/hash.h"
#include "lib/eval/decoding/thoughts.h"
#include "lib/eval/metrics/metrics.h"
#include "lib/json/write.h"

namespace trainyard {

absl::StatusOr<LoadedTask> LoadTaskData(FileSystem& files, Task task, Warnings& warnings) {
  LoadedTask loaded = {std::move(task)};
  ASSIGN_OR_RETURN(loaded.examples, ReadExamples(files, loaded.task, warnings, loaded.unread));
  loaded.fingerprint = TaskFingerprint(loaded.task, loaded.examples);
  // Ledgers of version 1 hold a ROUGE of 0 for such text, which must not be found again.
  if (HasRougeOfOtherScripts(loaded.task, loaded.examples))
    loaded.fingerprint = Hash64("any script", loaded.fingerprint);
  return loaded;
}

void ReportBadRows(BadRows& bad_rows, Diagnostics& diagnostics) {
  for (const absl::Status& problem : bad_rows.first) diagnostics.Report(problem);
  if (!bad_rows.first.empty() && bad_rows.count > std::ssize(bad_rows.first))
    diagnostics.Note(
        Cat(bad_rows.count - std::ssize(bad_rows.first), " more bad rows are not shown"));
  bad_rows.first.clear();
}

absl::Status Tokenise(const ModelSpec& config, const TextTools& tools, LoadedTask& loaded) {
  const TokenRules rules = RulesFor(config, tools);
  if (loaded.encoded && loaded.encoded->rules == rules) return absl::OkStatus();
  if (!loaded.all.empty()) loaded.examples = std::exchange(loaded.all, {});
  loaded.encoded.reset();
  loaded.refused = {};
  ASSIGN_OR_RETURN(EncodedTask encoded,
                   EncodeTask(loaded.task, loaded.examples, tools, rules, loaded.refused));
  if (loaded.refused.count > 0) {
    loaded.all = std::exchange(loaded.examples, {});
    for (const size_t i : encoded.kept) loaded.examples.push_back(loaded.all[i]);
  }
  loaded.encoded = std::move(encoded);
  loaded.tokens_hash = HashTokens(*loaded.encoded);
  if (loaded.task.type != TaskType::kGenerate) return absl::OkStatus();
  // What is generated is judged as text, so the way back from tokens counts too.
  std::vector<Token> all(tools.tokenizer.size());
  std::iota(all.begin(), all.end(), 0);
  Json ends = Json::List({tools.tokenizer.specials().eos,
                          tools.chat != nullptr ? Json(tools.chat->end_token()) : Json()});
  if (tools.tokenizer.Find(kThinkEndTag)) ends.Push(kThinkEndTag);
  if (tools.chat != nullptr && !tools.chat->thought_end().empty())
    ends.Push(tools.chat->thought_end());
  loaded.tokens_hash = Hash64(tools.tokenizer.Decode(all, Tokenizer::DecodeStyle::kPlain),
                              HashJson(ends, loaded.tokens_hash));
  return absl::OkStatus();
}

}  // namespace trainyard
