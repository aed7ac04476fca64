#include "lib/eval/metrics/metrics.h"

#include <cmath>

#include "lib/eval/compare/paired.h"
#include "lib/eval/metrics/rouge.h"
#include "lib/eval/metrics/words.h"
#include "lib/formats/table/record_source.h"
#include "lib/io/local_file_system.h"
#include "lib/job/job.h"
#include "tests/support/json.h"

namespace trainyard {
namespace {

MetricValues MetricsOfCase(const Json& known) {
  Json settings = known["task"];
  settings.Set("name", "t");
  settings.Set("data", "unread");
  Warnings warnings;
  const Task task = Must(MakeTask(settings, "t", "", {}, warnings));
  std::vector<Example> examples;
  std::vector<Answer> answers;
  for (const Json& row : known["examples"].items()) {
    Example& example = examples.emplace_back();
    example.label = IntOr(row["label"], -1);
    example.weight = NumberOr(row["weight"], 1);
    for (const Json& text : row["references"].items())
      example.references.push_back(text.as_string());
    for (const Json& text : task["choices"].items()) example.choices.push_back(text.as_string());
    answers.push_back({std::string(TextOr(row["prediction"])),
                       static_cast<int>(IntOr(row["predicted_label"], -1))});
    for (const Json& score : row["scores"].items()) {
      answers.back().scores.push_back(
          {score.as_double(), IntOr(row["tokens"], 1), IntOr(row["likeliest"], 0)});
    }
  }
  return Must(ComputeMetrics(task, examples, answers));
}

void CheckCase(const Json& known) {
  const MetricValues found = MetricsOfCase(known);
  REQUIRE(found.values.members().size() == known["metrics"].members().size());
  for (const auto& [key, want] : known["metrics"].members()) {
    INFO(key);
    CHECK(found.values[key].as_double() == Approx(want.as_double()).epsilon(1e-6));
  }
  for (const auto& [key, want] : known["standard_errors"].members()) {
    CHECK(found.standard_errors[key].as_double() == Approx(want.as_double()).epsilon(1e-6));
  }
}

}  // namespace

TEST_CASE("metrics equal sacrebleu's, rouge-score's, scikit-learn's and SciPy's", "[metrics]") {
  LocalFileSystem files;
  const std::unique_ptr<RecordSource> cases = Must(OpenRecords(files, "testdata/metrics.jsonl"));
  int count = 0;
  for (; const std::optional<Json> known = Must(cases->Next()); ++count) CheckCase(*known);
  CHECK(count == 6);
}

TEST_CASE("paired tests equal SciPy's, and come near its resamplings", "[metrics]") {
  LocalFileSystem files;
  const std::unique_ptr<RecordSource> cases = Must(OpenRecords(files, "testdata/paired.jsonl"));
  int count = 0;
  for (; const std::optional<Json> next = Must(cases->Next()); ++count) {
    const Json& known = *next;
    const auto tally = [&](const char* side) {
      return *MetricsOfCase(Json::Object({{"task", known["task"]}, {"examples", known[side]}}))
                  .tallies.Find(known["key"].as_string());
    };
    CAPTURE(count, known["key"].as_string());
    const Difference found = PairedDifference(tally("a"), tally("b"));
    CHECK(found.value == Approx(known["difference"].as_double()).epsilon(1e-9));
    if (known["p"].is_number()) {
      CHECK(*found.standard_error == Approx(known["error"].as_double()).epsilon(1e-9));
      CHECK(*found.p_value == Approx(known["p"].as_double()).epsilon(1e-9));
    } else {
      CHECK(*found.standard_error == Approx(known["near_error"].as_double()).epsilon(0.05));
      CHECK(*found.p_value == Approx(known["near_p"].as_double()).epsilon(0.25).margin(0.005));
    }
    CHECK(PairedDifference(tally("a"), tally("a")).p_value == 1);
  }
  CHECK(count == 6);
}

TEST_CASE("ROUGE finds words in any script", "[metrics]") {
  const auto check = [](const char* prediction, const char* reference, std::array<double, 3> want) {
    CAPTURE(reference);
    for (size_t i = 0; i < 3; ++i) CHECK(RougeScores(prediction, reference)[i] == Approx(want[i]));
  };
  check("Кошка, сидит тут", "кошка сидит там.", {2.0 / 3, 1.0 / 2, 2.0 / 3});
  check("猫が好き。GPU", "犬が好き gpu", {4.0 / 5, 3.0 / 4, 4.0 / 5});  // Each character is a word.
  check("किताब नई", "किताब पुरानी", {1.0 / 2, 0, 1.0 / 2});              // Vowel signs split none.
  check("น้ำ", "นำ", {1.0 / 2, 0, 1.0 / 2});  // A mark stays with its letter.
  check("é", "é", {1, 0, 1});
  check("für", "fär", {1, 1, 1});  // As in rouge-score, both are "f r".
}

TEST_CASE("likelihood metrics divide the total by tokens, words or bytes", "[metrics]") {
  // 12 nats over 4 tokens, 3 words and 8 bytes.
  Json known = JsonOf(R"({"task":{"type":"score","metrics":["loss","perplexity","token_accuracy",
      "word_perplexity","bits_per_byte","accuracy","all_match"]},
    "examples":[{"references":["ab cd"],"scores":[-9],"tokens":3,"likeliest":2},
                {"references":["éf"],"scores":[-3],"tokens":1,"likeliest":1}],
    "metrics":{"loss":3,"token_accuracy":75,"accuracy":50,"exact_match":0},
    "standard_errors":{"accuracy":50}})");
  known.Slot("metrics").Set("perplexity", std::exp(3));
  known.Slot("metrics").Set("word_perplexity", std::exp(4));
  known.Slot("metrics").Set("bits_per_byte", 1.5 / std::log(2));
  CheckCase(known);
}

TEST_CASE("accuracy_norm ranks by log-probability per character", "[metrics]") {
  CheckCase(JsonOf(R"({"task":{"choices":["é","long"],"metrics":["accuracy","accuracy_norm"]},
    "examples":[{"label":1,"predicted_label":0,"scores":[-2,-6]}],
    "metrics":{"accuracy":0,"accuracy_norm":100}})"));
}

TEST_CASE("a resampled error is close to the formula where there is one", "[metrics]") {
  // With a token an example, token_accuracy is a mean: sqrt(0.25 x 0.75 / 400) = 2.165%.
  Json known = JsonOf(R"({"task":{"metrics":["token_accuracy"]}})");
  for (int i = 0; i < 400; ++i) {
    known.Slot("examples")
        .Push(JsonOf(
            Cat(R"({"references":["a"],"scores":[-1],"likeliest":)", i % 4 == 0 ? 1 : 0, "}")));
  }
  CHECK(MetricsOfCase(known).standard_errors["token_accuracy"].as_double() ==
        Approx(2.165).epsilon(0.08));
}

TEST_CASE("TriviaQA splits at punctuation where SQuAD joins", "[metrics]") {
  CHECK(AnswerWords("The Rock’n-Roll", AnswerStyle::kSquad) == Words{"rock’nroll"});
  CHECK(AnswerWords("The Rock’n-Roll", AnswerStyle::kTriviaQa) == Words{"rock", "n", "roll"});
}

TEST_CASE("losses fall and everything else rises", "[metrics]") {
  for (const char* key : {"loss", "eval_loss", "word_perplexity", "bits_per_byte", "WER"})
    CHECK(LowerIsBetter(key));
  for (const char* key : {"bleu", "f1", "answer_accuracy", "winogrande"})
    CHECK_FALSE(LowerIsBetter(key));
}

}  // namespace trainyard
