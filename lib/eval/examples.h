#pragma once

#include <string>
#include <vector>

#include "lib/eval/task.h"

namespace trainyard {

// A row of a task's data, put through its templates.
struct Example {
  std::string input;  // With any worked examples before it.
  Json turns;         // In its place, for a chat: the conversation that the model is to answer.
  std::vector<std::string> references;  // At least one, except under `perplexity`.
  std::vector<std::string> choices;
  int label = -1;  // The right choice, or the target's place among the task's labels.
  double weight = 1;
  std::string place;  // "data.jsonl:12"
  Json row;
};

// A bad row fails the whole task, since a metric over the rest would not be the task's.
absl::StatusOr<std::vector<Example>> ReadExamples(FileSystem& files, const Task& task,
                                                  Warnings& warnings);

// Covers all that decides a task's results, and not where its files are kept.
uint64_t TaskFingerprint(const Task& task, const std::vector<Example>& examples);

}  // namespace trainyard
