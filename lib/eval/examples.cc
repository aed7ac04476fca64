#include "lib/eval/examples.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lib/base/numbers.h"
#include "lib/base/random.h"
#include "lib/eval/decoding/thoughts.h"
#include "lib/eval/harness/prompts.h"
#include "lib/formats/table/record_source.h"
#include "lib/formats/table/text_records.h"
#include "lib/job/job.h"
#include "lib/json/write.h"
#include "lib/text/chat/conversation.h"

namespace trainyard {
namespace {

// A target that is a whole number, or text that spells one, as every CSV cell is.
std::optional<int64_t> IndexIn(const Json& target) {
  if (target.is_bool()) return target.as_bool() ? 1 : 0;
  const std::optional<double> number =
      target.is_number() ? target.as_double() : ParseDouble(Trim(TextOr(target)));
  if (!number || !(std::abs(*number) < 1e9) || *number != std::trunc(*number)) return std::nullopt;
  return static_cast<int64_t>(*number);
}

// The target's place among `words`, by its text or as an index.
absl::StatusOr<int> PlaceOfTarget(const Json& target, const std::vector<std::string>& words,
                                  std::string_view what) {
  const int64_t size = std::ssize(words), index = IndexIn(target).value_or(-1);
  const int64_t by_text =
      target.is_string() ? std::ranges::find(words, target.as_string()) - words.begin() : size;
  const bool is_index = index >= 0 && index < size;
  if (is_index && by_text < size && words[index] != words[by_text]) {
    return InvalidError("the target ", Describe(target), " is both the text of one of the ", what,
                        " and the index of another; store indices as JSON numbers");
  }
  if (is_index || by_text < size) return static_cast<int>(is_index ? index : by_text);
  return InvalidError("the target ", Describe(target), " is neither one of the ", size, " ", what,
                      " nor an index from 0 among them");
}

absl::Status AppendTexts(const Json& value, std::string_view what,
                         std::vector<std::string>& texts) {
  for (const Json& item : AsList(value)) {
    if (item.is_array() || item.is_object() || item.is_null()) {
      return InvalidError(what, ": expected text, found ", Describe(item));
    }
    texts.push_back(ScalarText(item));
  }
  return absl::OkStatus();
}

absl::Status FillTarget(const Task& task, Example& example) {
  absl::StatusOr<Json> given = task.target.Value(example.row);
  const bool has_own = !given.ok() && task["target"] == "{targets}";
  if (has_own && !example.answer.items().empty()) {
    const std::string said = SpokenText(example.answer.items().back());
    given = AfterThoughts(said, kThinkEndTag).value_or(said);
  } else if (has_own && example.is_completion) {
    given = example.row["completion"];
  } else if (has_own && task["chat"] == true && RecogniseChatFormat(example.row)) {
    return InvalidError("the conversation has no answer to score: its last turn has the role ",
                        Quote(TextOr(example.turns.items().back()["role"])));
  }
  if (!has_own || !task.labels.empty() || task.type == TaskType::kChoice) example.answer = {};
  const bool is_whole =
      !example.answer.is_null() && !example.is_completion && ScoresWholeRows(task);
  for (const Json& turn : example.turns.items()) {
    if (is_whole && turn["role"] == "assistant")
      example.earlier_answers = example.earlier_answers.value_or("") + SpokenText(turn) + "\n";
  }
  ASSIGN_OR_RETURN(Json target, std::move(given));
  if (!task.labels.empty()) {
    ASSIGN_OR_RETURN(example.label, PlaceOfTarget(target, task.labels, "labels"));
    target = task.labels[example.label];
  }
  if (task.type == TaskType::kChoice) {
    for (const TextTemplate& choice : task.choices) {
      ASSIGN_OR_RETURN(const Json value, choice.Value(example.row));
      RETURN_IF_ERROR(AppendTexts(value, "choices", example.choices));
    }
    // Labels such as A to D stand for the choices in order, unless they are the choices.
    const auto is_choice = [&](const std::string& label) {
      return std::ranges::count(example.choices, label) > 0;
    };
    const auto is_label = [&](const std::string& choice) {
      return std::ranges::count(task.labels, choice) > 0;
    };
    if (!task.labels.empty()) {
      target =
          std::ranges::all_of(task.labels, is_choice) ||
                  (is_choice(target.as_string()) && std::ranges::all_of(example.choices, is_label))
              ? std::ranges::find(example.choices, TextOr(target)) - example.choices.begin()
              : example.label;
    }
    ASSIGN_OR_RETURN(example.label, PlaceOfTarget(target, example.choices, "choices"));
    target = example.choices[example.label];
  }
  RETURN_IF_ERROR(AppendTexts(target, "target", example.references));
  if (example.references.empty()) example.references = {""};  // As SQuAD 2 marks no answer.
  return absl::OkStatus();
}

bool ReadsOwnLayout(const Task& task, const Json& row) {
  return task["input"] == "{inputs}" && row["inputs"].is_null();
}

// A conversation that ends with an answer brings its own target.
absl::Status FillTurns(const Task& task, Example& example) {
  const Json& row = example.row;
  const std::optional<ChatFormat> format = RecogniseChatFormat(row);
  size_t answer_turns = 1;
  if (format && ReadsOwnLayout(task, row)) {
    ASSIGN_OR_RETURN(example.turns, TurnsOfRow(row, *format));
    example.is_completion = format == ChatFormat::kPromptCompletion;
    if (example.is_completion) answer_turns = std::max<size_t>(row["completion"].items().size(), 1);
  } else {
    ASSIGN_OR_RETURN(const Json input, task.input.Value(row));
    ASSIGN_OR_RETURN(example.turns, input.items().empty()
                                        ? Json::List({ChatTurn("user", ScalarText(input))})
                                        : NormaliseTurns(input));
  }
  Json::Array& turns = example.turns.mutable_items();
  if (turns.size() > answer_turns && turns.back()["role"] == "assistant") {
    example.answer = Json::Array(turns.end() - answer_turns, turns.end());
    turns.resize(turns.size() - answer_turns);
  }
  example.variables = task["chat_template_kwargs"];
  return AddRowVariables(row, {}, example.variables);
}

absl::Status FillInput(const Task& task, Example& example) {
  const std::optional<ChatFormat> format = RecogniseChatFormat(example.row);
  if (ReadsOwnLayout(task, example.row) && !example.row["text"].is_string()) {
    if (!format) RETURN_IF_ERROR(CheckNoNullLayout(example.row));
    if (task["chat"] != true &&
        (format == ChatFormat::kMessages || format == ChatFormat::kShareGpt))
      return InvalidError("the row is a conversation, which needs --chat");
  }
  if (task["chat"] == true) {
    RETURN_IF_ERROR(FillTurns(task, example));
    if (!task.system || example.turns.items()[0]["role"] == "system") return absl::OkStatus();
    ASSIGN_OR_RETURN(const std::string system, task.system->Render(example.row));
    example.turns.mutable_items().insert(example.turns.items().begin(), ChatTurn("system", system));
    return absl::OkStatus();
  }
  if (ReadsOwnLayout(task, example.row) && task.type != TaskType::kPerplexity &&
      example.row["prompt"].is_string() && example.row["completion"].is_string()) {
    example.input = example.row["prompt"].as_string();
    example.is_completion = true;
    return absl::OkStatus();
  }
  // Plain text has the one field "text".
  const bool is_plain_text = ReadsOwnLayout(task, example.row) &&
                             task.type == TaskType::kPerplexity && example.row["text"].is_string();
  ASSIGN_OR_RETURN(example.input, is_plain_text ? example.row["text"].as_string()
                                                : task.input.Render(example.row));
  return absl::OkStatus();
}

absl::Status FillExample(const Task& task, Example& example) {
  RETURN_IF_ERROR(FillInput(task, example));
  if (task.weight) {
    ASSIGN_OR_RETURN(const std::string text, task.weight->Render(example.row));
    example.weight = ParseDouble(Trim(text)).value_or(-1);
    if (!(example.weight >= 0 && std::isfinite(example.weight))) {
      return InvalidError("the weight ", Quote(text), " is not a number from 0 up");
    }
  }
  return task.type == TaskType::kPerplexity ? absl::OkStatus() : FillTarget(task, example);
}

bool TaskUses(const Task& task, std::string_view field) {
  const auto uses = [&](const TextTemplate& text) { return text.Uses(field); };
  const bool is_usual = task["chat"] == true
                            ? IsConversationField(field)
                            : field == "text" || field == "prompt" || field == "completion";
  if (task["chat"] == true && (field == "tools" || field == "chat_template_kwargs")) return true;
  return uses(task.input) || uses(task.target) || std::ranges::any_of(task.choices, uses) ||
         (task.weight && uses(*task.weight)) || (task.system && uses(*task.system)) ||
         (is_usual && task["input"] == "{inputs}");
}

absl::StatusOr<std::vector<Example>> ReadRows(FileSystem& files, const Task& task, const Json& data,
                                              std::string_view split, int64_t limit,
                                              Warnings& warnings, BadRows& bad_rows) {
  std::vector<std::pair<std::string, std::string>> aligned;
  for (const auto& [field, path] : data.members()) aligned.emplace_back(field, path.as_string());
  const ColumnFilter wanted = [&](std::string_view field, bool) { return TaskUses(task, field); };
  ASSIGN_OR_RETURN(const std::unique_ptr<RecordSource> source,
                   data.is_string() ? OpenSplit(files, data.as_string(), split, wanted, warnings)
                                    : OpenAlignedLines(files, aligned));
  std::vector<Example> examples;
  for (int64_t read = 0; read < limit; ++read) {
    absl::StatusOr<std::optional<Json>> row = source->Next();
    // Damage to a file, or between aligned ones, is not one row's.
    if (!row.ok() && (!absl::IsInvalidArgument(row.status()) || !data.is_string()))
      return row.status();
    if (row.ok() && !*row) break;
    Example example = {.place = source->place()};
    if (row.ok()) example.row = std::move(**row);
    const absl::Status status =
        row.ok() ? At(example.place, FillExample(task, example)) : row.status();
    status.ok() ? examples.push_back(std::move(example)) : bad_rows.Add(status);
  }
  if (examples.empty() && bad_rows.count > 0) return bad_rows.first[0];
  if (examples.empty())
    return InvalidError(data.is_string() ? data.as_string() : aligned[0].second, ": has no rows");
  return examples;
}

// All examples get the same worked ones, so a decoder reads them once. An example that is itself
// among them gets the next in its place.
absl::Status AddWorkedExamples(FileSystem& files, const Task& task, std::vector<Example>& examples,
                               Warnings& warnings, BadRows& bad_rows) {
  const Json& fewshot = task["fewshot"];
  const size_t count = fewshot["n"].as_int();
  const bool names_own_file =
      fewshot["data"].is_string() && task["data"].is_string() &&
      files.IsFile(fewshot["data"].as_string()) &&
      files.Canonical(fewshot["data"].as_string()) == files.Canonical(task["data"].as_string());
  const bool own_data = fewshot["data"].is_null() || names_own_file;
  BadRows again;  // Of its own data, which are told of once.
  ASSIGN_OR_RETURN(
      std::vector<Example> pool,
      ReadRows(files, task, own_data ? task["data"] : fewshot["data"],
               own_data ? task.split : "train", INT64_MAX, warnings, own_data ? again : bad_rows));
  if (fewshot["seed"].is_int()) Random(fewshot["seed"].as_int()).Shuffle(std::span(pool));
  const auto is_spoken = [](const Json& turn) { return turn["role"] != "system"; };
  for (Example& example : examples) {
    std::string worked;
    Json::Array turns;  // The same, for a chat.
    size_t used = 0;
    for (size_t i = 0; used < count && i < pool.size(); ++i) {
      if (pool[i].place == example.place) continue;
      worked += Cat(pool[i].input, GapBefore(pool[i], pool[i].references[0]), pool[i].references[0],
                    "\n\n");
      std::ranges::copy_if(pool[i].turns.items(), std::back_inserter(turns), is_spoken);
      turns.push_back(ChatTurn("assistant", pool[i].references[0]));
      ++used;
    }
    if (used < count)
      return InvalidError(task.file, ": fewshot: the data has too few rows for ", count);
    if (example.turns.is_null()) {
      example.input.insert(0, worked);
    } else {
      Json::Array& own = example.turns.mutable_items();
      own.insert(std::ranges::find_if(own, is_spoken), turns.begin(), turns.end());
    }
  }
  return absl::OkStatus();
}

}  // namespace

void BadRows::Add(const absl::Status& problem) {
  constexpr int64_t kMostTold = 20;
  if (++count <= kMostTold) first.push_back(problem);
}

bool ScoresWholeRows(const Task& task) {
  return task["target"] == "{targets}" && task.labels.empty() && task.choices.empty() &&
         IntOr(task["fewshot"]["n"], 0) == 0 && task["training_eval"] != true;
}

std::string_view GapBefore(const Example& example, std::string_view target) {
  if (example.gap) return *example.gap;
  return example.is_completion || target.starts_with(' ') || target.starts_with('\n') ? "" : " ";
}

absl::StatusOr<std::vector<Example>> ReadExamples(FileSystem& files, const Task& task,
                                                  Warnings& warnings, BadRows& bad_rows) {
  if (task.harness) return ReadHarnessExamples(files, task, warnings, bad_rows);
  ASSIGN_OR_RETURN(std::vector<Example> examples,
                   ReadRows(files, task, task["data"], task.split,
                            IntOr(task["num_examples"], INT64_MAX), warnings, bad_rows));
  if (IntOr(task["fewshot"]["n"], 0) > 0) {
    if (task.type == TaskType::kPerplexity)
      return InvalidError(task.file, ": fewshot: needs a target");
    RETURN_IF_ERROR(AddWorkedExamples(files, task, examples, warnings, bad_rows));
  }
  return examples;
}

uint64_t TaskFingerprint(const Task& task, const std::vector<Example>& examples) {
  Json settings = task.settings;
  for (const char* key : {"data", "fewshot", "description", "num_examples"}) settings.Erase(key);
  uint64_t hash = HashJson(settings);
  for (const Example& example : examples) {
    hash = HashJson(Json::List({example.input, example.turns, Json::ListOf(example.references),
                                Json::ListOf(example.choices), example.label, example.weight}),
                    hash);
    if (!task.harness) continue;
    hash = HashJson(Json::List({example.gap, Json::ListOf(example.more_labels), example.ending,
                                example.row["choices"]}),
                    hash);  // A filter may read the last.
  }
  return hash;
}

}  // namespace trainyard
