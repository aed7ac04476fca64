#pragma once

// A row as the job's trainer labels it, so that its loss is the trainer's eval_loss.

#include <memory>

#include "lib/eval/task.h"
#include "lib/samples/samples.h"

namespace trainyard {

class TrainerLabels {
 public:
  // `settings` are from SampleSettingsOf. Borrows `files` and `tokenizer`.
  static absl::StatusOr<TrainerLabels> Create(FileSystem& files, Json settings,
                                              const std::string& chat_template_file,
                                              const Tokenizer& tokenizer);

  // Whether the task leaves it to each row what is scored, and counts by tokens.
  static bool Suit(const Task& task);

  // InvalidArgument if the row is not in the layout of the job's data.
  absl::StatusOr<TokenSequence> Of(const Json& row) const;

  uint64_t fingerprint() const { return fingerprint_; }

 private:
  std::unique_ptr<Samples> samples_;
  int vocabulary_size_ = 0;
  uint64_t fingerprint_ = 0;
};

}  // namespace trainyard
