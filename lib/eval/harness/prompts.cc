#include "lib/eval/harness/prompts.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "lib/base/numbers.h"
#include "lib/base/utf8.h"
#include "lib/eval/harness/harness_task.h"
#include "lib/eval/harness/shots.h"
#include "lib/json/python_literal.h"
#include "lib/text/chat/conversation.h"

namespace trainyard {
namespace {

// A turn of a chat. In plain text, `after` follows it.
struct Piece {
  std::string_view role;
  std::string text, after;
};
using Pieces = std::vector<Piece>;

// What a format's rules give for one row.
struct RowValues {
  Json text, target;  // A number for the text means that the choices are inputs.
  std::vector<std::string> choices;
  std::string answer_start;
};

bool EndsInSpace(std::string_view text) { return StripEnd(text, IsPythonSpace) != text; }

bool NeedsGap(std::string_view left, std::string_view right) {
  return !left.empty() && !right.empty() && !EndsInSpace(left) &&
         !IsPythonSpace(DecodeUtf8(right).code);
}

// What a template wrote is read by `reread`; a field or a plain value is taken as it is.
template <typename Reread>
absl::StatusOr<Json> ValueOfRule(const RowRule& rule, const Json& row, const Reread& reread) {
  if (!rule.jinja) return rule.given;
  if (const Json* field = row.Find(rule.given.as_string())) return *field;
  ASSIGN_OR_RETURN(Rendering written, rule.jinja->Render(row));
  return reread(std::move(written.text));
}

absl::StatusOr<std::string> TextOfRule(const RowRule& rule, const Json& row) {
  ASSIGN_OR_RETURN(const Json value,
                   ValueOfRule(rule, row, [](std::string text) { return Json(std::move(text)); }));
  return value.is_null() ? "" : PythonText(value);
}

absl::StatusOr<RowValues> ValuesOfRow(const RowFormat& format, bool has_choices, const Json& row) {
  const auto as_index = [&](std::string text) {
    const bool is_index = has_choices && text.find_first_not_of("0123456789") == std::string::npos;
    return is_index && ParseInt(text) ? Json(*ParseInt(text)) : Json(std::move(text));
  };
  const auto as_target = [&](const std::string& text) {
    const bool is_list = text.starts_with('[') && text.ends_with(']');
    return is_list ? ParsePythonLiteral(text).value_or(Json(text)) : as_index(text);
  };
  RowValues values;
  ASSIGN_OR_RETURN(values.text, ValueOfRule(format.text, row, as_index));
  ASSIGN_OR_RETURN(values.target, ValueOfRule(format.target, row, as_target));
  ASSIGN_OR_RETURN(values.answer_start, TextOfRule(format.answer_start, row));
  ASSIGN_OR_RETURN(const Json choices,
                   ValueOfRule(format.choices, row, [](const std::string& text) {
                     return At(Cat("doc_to_choice: ", Quote(text)), ParsePythonLiteral(text));
                   }));
  for (const Json& choice : choices.items()) values.choices.push_back(PythonText(choice));
  for (const auto& [key, choice] : choices.members()) values.choices.push_back(PythonText(choice));
  if (values.choices.empty() && !format.choices.given.is_null())
    return InvalidError("doc_to_choice: expected a list of choices, found ", Describe(choices));
  return values;
}

// To Python, true and 1.0 equal 1. -1 if it is no index below `size`.
int IndexAmong(const Json& value, size_t size) {
  const double index = value.is_bool() ? (value.as_bool() ? 1 : 0) : NumberOr(value, -1);
  const bool is_index =
      index >= 0 && index < static_cast<double>(size) && index == std::trunc(index);
  return is_index ? static_cast<int>(index) : -1;
}

absl::StatusOr<std::string> ChoiceAt(const RowValues& values, const Json& index) {
  const int at = IndexAmong(index, values.choices.size());
  if (at >= 0) return values.choices[at];
  return InvalidError(Describe(index), " is not an index from 0 among the ", values.choices.size(),
                      " choices");
}

void AddQuestion(std::string question, const std::string& answer_start, const std::string& gap,
                 Pieces& pieces) {
  const bool needs_gap = NeedsGap(question, answer_start);
  pieces.push_back({"user", std::move(question), needs_gap ? gap : ""});
  if (!answer_start.empty()) pieces.push_back({"assistant", answer_start});
}

absl::StatusOr<Pieces> WorkedExample(const HarnessTask& task, const Json& row) {
  const RowFormat& format = task.shot_format;
  ASSIGN_OR_RETURN(const RowValues values,
                   ValuesOfRow(format, !task.format.choices.given.is_null(), row));
  Json question = values.text, answer = values.target;
  if (question.is_int() && !values.choices.empty()) {
    ASSIGN_OR_RETURN(question, ChoiceAt(values, question));
  } else if ((answer.is_number() || answer.is_bool()) && !values.choices.empty()) {
    ASSIGN_OR_RETURN(answer, ChoiceAt(values, answer));
  }
  if (!answer.items().empty()) answer = answer.items()[0];
  Pieces pieces;
  AddQuestion(PythonText(question), values.answer_start, format.before_target, pieces);
  if (answer.is_null() || answer == "") return pieces;
  if (pieces.size() == 1) {
    pieces[0].after = format.before_target;
    pieces.push_back({"assistant"});
  }
  const std::string said = PythonText(answer);
  pieces[1].text += Cat(NeedsGap(pieces[1].text, said) ? " " : "", said);
  pieces[1].after = format.after_target;
  return pieces;
}

class ExampleMaker {
 public:
  ExampleMaker(const Task& task, const DatasetRows& pool)
      : task_(task), harness_(*task.harness), pool_(pool), is_chat_(task["chat"] == true) {}

  absl::Status Fill(std::span<const size_t> shots, Example& example) {
    const RowFormat& format = harness_.format;
    ASSIGN_OR_RETURN(const RowValues values,
                     ValuesOfRow(format, !format.choices.given.is_null(), example.row));
    if (values.target.is_null()) return InvalidError("doc_to_target: gives no value");
    if (task_.type == TaskType::kPerplexity) {
      example.input = PythonText(values.target);
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const Pieces before, Preamble(shots, example.row));
    const auto input_of = [&](const std::string& question, const std::string& gap) {
      Pieces pieces = before;
      AddQuestion(question, values.answer_start, gap, pieces);
      return Written(pieces);
    };
    example.variables = task_["chat_template_kwargs"];
    example.gap = GapOf(values);
    const bool varies_input = task_.type == TaskType::kChoice && values.text.is_int();
    if (task_.type == TaskType::kChoice) {
      RETURN_IF_ERROR(FillChoices(values, varies_input ? values.text : values.target, example));
    } else {
      RETURN_IF_ERROR(FillReferences(values, example));
    }
    if (varies_input) {
      for (const std::string& choice : values.choices)
        example.choice_inputs.push_back(input_of(choice, ""));
      example.ending = PythonText(values.target);
    } else if (!values.text.is_string()) {
      return InvalidError("doc_to_text: expected text, found ", Describe(values.text));
    }
    Example::Input input = varies_input ? example.choice_inputs[0]
                                        : input_of(values.text.as_string(), format.before_target);
    example.input = std::move(input.text);
    example.turns = std::move(input.turns);
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<Pieces> Preamble(std::span<const size_t> shots, const Json& row) {
    Pieces pieces;
    ASSIGN_OR_RETURN(std::string description, TextOfRule(harness_.description, row));
    if (!description.empty()) pieces.push_back({"system", std::move(description)});
    for (const size_t at : shots) {
      if (!worked_.contains(at)) {
        ASSIGN_OR_RETURN(worked_[at], At(Cat("its worked example ", pool_.places[at]),
                                         WorkedExample(harness_, pool_.rows[at])));
      }
      std::ranges::copy(worked_[at], std::back_inserter(pieces));
    }
    return pieces;
  }

  Example::Input Written(const Pieces& pieces) const {
    Example::Input input;
    for (const Piece& piece : pieces) {
      is_chat_ ? input.turns.Push(ChatTurn(piece.role, piece.text))
               : void(input.text.append(piece.text).append(piece.after));
    }
    return input;
  }

  std::string GapOf(const RowValues& values) const {
    if (task_.type == TaskType::kScore) return "";
    const bool starts_turn =
        values.answer_start.empty() || EndsInSpace(TextOr(harness_.format.answer_start.given));
    return is_chat_ && starts_turn ? "" : harness_.format.before_target;
  }

  absl::Status FillChoices(const RowValues& values, const Json& right, Example& example) const {
    example.choices = values.choices;
    for (const Json& one : AsList(right)) {
      const Json index =
          one.is_string() ? std::ranges::find(values.choices, TextOr(one)) - values.choices.begin()
                          : one;
      const int at = IndexAmong(index, values.choices.size());
      if (at < 0) continue;
      example.label < 0 ? void(example.label = at) : example.more_labels.push_back(at);
      example.references.push_back(values.choices[at]);
    }
    if (example.label >= 0) return absl::OkStatus();
    example.references = {PythonText(right)};
    const auto only_counts = [](const std::string& name) { return name.starts_with("accuracy"); };
    if (std::ranges::all_of(task_.metrics, only_counts) && task_["training_eval"] != true)
      return absl::OkStatus();
    return InvalidError("the target ", Describe(right), " is none of the choices");
  }

  // The first row decides whether a list is several references, or the text of one.
  absl::Status FillReferences(const RowValues& values, Example& example) {
    if (!has_several_) has_several_ = values.target.is_array();
    if (!values.choices.empty() && !values.target.is_string()) {
      ASSIGN_OR_RETURN(example.references.emplace_back(), ChoiceAt(values, values.target));
    } else if (*has_several_ && !values.target.items().empty()) {
      for (const Json& one : values.target.items()) example.references.push_back(PythonText(one));
    } else {
      example.references = {PythonText(values.target)};
    }
    return absl::OkStatus();
  }

  const Task& task_;
  const HarnessTask& harness_;
  const DatasetRows& pool_;
  bool is_chat_;
  std::optional<bool> has_several_;
  std::map<size_t, Pieces> worked_;  // By their place in the pool.
};

absl::StatusOr<DatasetRows> ReadPool(FileSystem& files, const HarnessTask& task,
                                     BadRows& bad_rows) {
  if (task.shots > 0 && !task.shot_split.empty())
    return ReadDataset(files, task.dataset, task.shot_split, bad_rows);
  DatasetRows pool = {task.shot_rows};
  for (size_t i = 0; i < pool.rows.size(); ++i) pool.places.push_back(Cat("samples[", i, "]"));
  return pool;
}

// The harness counts a target that is no choice as wrong. If all are, its score of 0 says nothing.
absl::Status CheckTargets(const Task& task, std::span<const Example> examples, Warnings& warnings) {
  const int64_t lost = std::ranges::count(examples, -1, &Example::label);
  if (lost == 0) return absl::OkStatus();
  const Example& first = *std::ranges::find(examples, -1, &Example::label);
  const std::string where = Cat(Quote(first.references[0]), " at ", first.place);
  if (lost == std::ssize(examples))
    return InvalidError(task.file, ": no target is one of its choices; the first is ", where);
  warnings.push_back(Cat(task.name, ": ", lost, " of ", examples.size(),
                         " targets are none of the choices and count as wrong, first ", where));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Example>> ReadHarnessExamples(FileSystem& files, const Task& task,
                                                         Warnings& warnings, BadRows& bad_rows) {
  const HarnessTask& harness = *task.harness;
  ASSIGN_OR_RETURN(const DatasetRows own,
                   At(task.file, ReadDataset(files, harness.dataset, task.split, bad_rows)));
  DatasetRows other;
  if (harness.shot_split != task.split) {
    ASSIGN_OR_RETURN(other, At(task.file, ReadPool(files, harness, bad_rows)));
  }
  const DatasetRows& pool = harness.shot_split == task.split ? own : other;
  ShotSampler sampler(pool.rows, harness.takes_first_shots, harness.shot_seed);
  ExampleMaker maker(task, pool);
  std::vector<Example> examples;
  const size_t count = std::min<size_t>(own.rows.size(), IntOr(task["num_examples"], INT64_MAX));
  for (size_t i = 0; i < count; ++i) {
    const Json* avoided = harness.shots_avoid_own_row ? &own.rows[i] : nullptr;
    ASSIGN_OR_RETURN(const std::vector<size_t> shots,
                     At(task.file, sampler.Draw(harness.shots, avoided)));
    Example example = {.place = own.places[i], .row = own.rows[i]};
    const absl::Status status = At(example.place, maker.Fill(shots, example));
    status.ok() ? examples.push_back(std::move(example)) : bad_rows.Add(status);
  }
  if (examples.empty()) return At(task.file, bad_rows.first[0]);
  if (task.type == TaskType::kChoice) RETURN_IF_ERROR(CheckTargets(task, examples, warnings));
  return examples;
}

absl::StatusOr<std::vector<FilteredAnswer>> FilterOutputs(const Task& task, const Example& example,
                                                          const std::vector<std::string>& outputs) {
  const HarnessTask& harness = *task.harness;
  std::vector<FilteredAnswer> answers;
  for (const FilterChain& chain : harness.filters) {
    FilteredAnswer answer = {FilterSuffix(harness, answers.size())};
    ASSIGN_OR_RETURN(answer.prediction, chain.Apply(outputs, example.row));
    ASSIGN_OR_RETURN(const std::string said, harness.ignored.Apply(answer.prediction));
    for (const std::string& reference : example.references) {
      ASSIGN_OR_RETURN(const std::string wanted, harness.ignored.Apply(reference));
      answer.matches |= said == wanted;
    }
    answers.push_back(std::move(answer));
  }
  return answers;
}

}  // namespace trainyard
