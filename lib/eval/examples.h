#pragma once

#include <string>
#include <vector>

#include "lib/eval/task.h"

namespace trainyard {

// A row of a task's data, put through its templates.
struct Example {
  std::string input;  // With any worked examples before it.
  Json turns;         // In its place, for a chat: the conversation that the model is to answer.
  Json variables;     // For the chat template.
  Json answer;        // The row's own turns after those, if they are the target.
  // What the assistant said before that, if it did and those turns are scored too.
  std::optional<std::string> earlier_answers;
  // A prompt with its completion, which is scored as TRL trains on it: all that follows the prompt.
  bool is_completion = false;
  std::vector<std::string> references;  // At least one, except under `perplexity`.
  std::vector<std::string> choices;
  int label = -1;  // The right choice, or the target's place among the task's labels.
  double weight = 1;
  std::string place;  // "data.jsonl:12"
  Json row;

  // Only lm-evaluation-harness's tasks have the rest. Their turns may end with an answer's start.
  struct Input {
    std::string text;
    Json turns;
  };
  std::optional<std::string> gap;  // Between input and target.
  std::vector<int> more_labels;    // Other right choices. `label` is -1 if none is right.
  // Where each choice is an input of its own, after which the same `ending` is scored.
  std::vector<Input> choice_inputs;
  std::string ending;
};

// Whether its rows are scored whole, as a trainer would, if they bring their own layout.
bool ScoresWholeRows(const Task& task);

// The example's own gap, or else a space, unless the target brings one.
std::string_view GapBefore(const Example& example, std::string_view target);

// Rows that are left out. Only the first few are told of.
struct BadRows {
  void Add(const absl::Status& problem);

  int64_t count = 0;
  std::vector<absl::Status> first;
};

// It fails if no row is good.
absl::StatusOr<std::vector<Example>> ReadExamples(FileSystem& files, const Task& task,
                                                  Warnings& warnings, BadRows& bad_rows);

// Covers all that decides a task's results, and not where its files are kept.
uint64_t TaskFingerprint(const Task& task, const std::vector<Example>& examples);

}  // namespace trainyard
