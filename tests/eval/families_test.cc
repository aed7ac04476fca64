#include <cmath>

#include "lib/eval/backends/forward_pass.h"
#include "lib/eval/backends/open_checkpoint.h"
#include "lib/eval/backends/tokens_v1.h"
#include "lib/eval/decoding/generation.h"
#include "lib/eval/evaluate.h"
#include "lib/formats/table/record_source.h"
#include "lib/io/local_file_system.h"
#include "tests/support/each_isa.h"
#include "tests/support/json.h"

namespace trainyard {
namespace {

// A fixture model and its rows as tokens.
struct FixtureRun {
  FixtureRun(const Json& known, std::string_view task_settings) {
    const std::string& name = known["model"].as_string();
    EvalRequest request;
    const std::string& folder = known["folder"].as_string();
    if (known["base"].is_string()) request.open.base_model = folder + known["base"].as_string();
    const bool is_t5 = name.find("t5") != std::string::npos || name == "flan";
    if (name != "byt5")
      request.tokenizer = Cat("testdata/tokenizers/", is_t5 ? "unigram.model" : "gpt2.json");
    if (name.starts_with("t5x"))
      request.open.config = JsonOf(R"({"relative_attention_max_distance":20})");
    open = Must(OpenCheckpoint::Open(files, folder + name, request));
    model = Must(open->transformer());
    Json settings = JsonOf(task_settings);
    settings.Set("name", "t");
    settings.Set("data", "data.jsonl");
    Warnings warnings;
    task = Must(LoadTaskData(files, Must(MakeTask(settings, "t", "testdata/models", {}, warnings)),
                             warnings));
    encoded = Must(EncodeTask(task.task, task.examples, {open->tokenizer()},
                              RulesFor(model->config(), {open->tokenizer()}), task.refused));
  }

  Result Evaluated() {
    Silence silence;
    return Must(Evaluate(*Must(LoadForwardPass(*open)), model->config(), {open->tokenizer()}, task,
                         {.with_examples = true}, silence));
  }

  LocalFileSystem files;
  std::unique_ptr<OpenCheckpoint> open;
  Transformer* model;
  LoadedTask task;
  EncodedTask encoded;
};

std::vector<Json> FamilyAnswers() {
  LocalFileSystem files;
  std::vector<Json> all;
  for (const char* folder : {"testdata/models/", "testdata/families/"}) {
    const std::unique_ptr<RecordSource> source =
        Must(OpenRecords(files, Cat(folder, "answers.jsonl")));
    while (std::optional<Json> row = Must(source->Next()))
      all.emplace_back(*std::move(row)).Set("folder", folder);
  }
  return all;
}

Json AnswersOf(std::string_view model) {
  for (const Json& known : FamilyAnswers()) {
    if (known["model"] == model) return known;
  }
  FAIL("no such fixture");
  return {};
}

}  // namespace

TEST_CASE("a result of version 1 holds until the tokens are laid out otherwise", "[ledger]") {
  for (const char* model : {"llama3", "flan"}) {
    for (const char* settings :
         {R"({"type":"score"})", R"({"type":"score","add_bos":true,"max_input_tokens":24})",
          R"({"metrics":["accuracy","loss"],"max_new_tokens":3,"max_input_tokens":24})",
          R"({"choices":["a b","c "],"target":"1"})",
          R"({"type":"perplexity","max_input_tokens":4})"}) {
      if (model == std::string_view("flan") && JsonOf(settings)["type"] == "perplexity") continue;
      CAPTURE(model, settings);
      FixtureRun run(AnswersOf(model), settings);
      const Result stored = run.Evaluated();
      const auto holds = [&] {
        return HasTokensOfVersion1(run.task, run.open->tokenizer(), stored);
      };
      CHECK(holds());
      ScoreRequest::Text& text = run.task.encoded->requests.back().texts.back();
      ++text.first_scored;
      CHECK_FALSE(holds());
      --text.first_scored;
      text.tokens.insert(text.tokens.begin(), 1);
      CHECK_FALSE(holds());
    }
  }
}

TEST_CASE("every family scores and decodes as transformers does", "[families]") {
  REQUIRE(FamilyAnswers().size() == 18 + 29);
  OnEachIsa([&] {
    for (const Json& known : FamilyAnswers()) {
      INFO(known["model"]);
      FixtureRun run(known, R"({"metrics":["accuracy","loss"],"max_new_tokens":40})");
      const auto scores = ScoreAll(*run.model, run.encoded.requests, {});
      const DecodeSettings greedy = {.max_new_tokens = 20,
                                     .end_tokens = run.model->config().end_tokens};
      const auto generations = GenerateAll(*run.model, run.encoded.prompts, greedy, {});
      for (size_t i = 0; i < 3; ++i) {
        const Json& want = known["rows"].items()[i];
        CHECK(scores[i][0].log_probability ==
              Approx(want["score"].as_double()).margin(3e-4).epsilon(0));
        if (want["likeliest"].is_int()) CHECK(Json(scores[i][0].likeliest) == want["likeliest"]);
        CHECK(Json::ListOf(generations[i].tokens) == want["greedy"]);
      }
    }
  });
}

TEST_CASE("choices that share a start get the bits that each gets alone", "[families]") {
  FixtureRun run(AnswersOf(GENERATE("qwen3", "flan", "phi3", "qwen3_5_text")),
                 R"({"input":"the model {inputs}","target":"0",
                     "choices":["the café and the model","the café","the café of 42","мир"]})");
  const auto together = ScoreAll(*run.model, run.encoded.requests, {});
  for (size_t i = 0; i < 3; ++i) {
    for (size_t c = 0; c < 4; ++c) {
      const ScoreRequest alone = {run.encoded.requests[i].encoder_input,
                                  {run.encoded.requests[i].texts[c]}};
      CHECK(ScoreAll(*run.model, {&alone, 1}, {})[0][0].log_probability ==
            together[i][c].log_probability);
    }
  }
}

TEST_CASE("an unfinished beam has the score of its own text, in any batch", "[families]") {
  FixtureRun run(AnswersOf("t5"), "{}");
  // With no end token, beams fork and share pages to the last step.
  DecodeSettings settings = {.method = DecodeSettings::kBeam, .max_new_tokens = 20, .beams = 5};
  const auto generations = GenerateAll(*run.model, run.encoded.prompts, settings, {});
  const auto one_by_one =
      GenerateAll(*run.model, run.encoded.prompts, settings, {.max_examples = 1});
  for (size_t i = 0; i < 3; ++i) {
    ScoreRequest request = {run.encoded.prompts[i], {{generations[i].tokens, 1}}};
    request.texts[0].tokens.insert(request.texts[0].tokens.begin(), 0);
    CHECK(*generations[i].score ==
          Approx(ScoreAll(*run.model, {&request, 1}, {})[0][0].log_probability));
    CHECK(generations[i].score == one_by_one[i].score);
  }
}

TEST_CASE("rolling windows score each token once, with as much context as fits", "[families]") {
  FixtureRun run(
      AnswersOf("gpt2"),
      R"({"type":"perplexity","max_input_tokens":4,"input":"1234567890","num_examples":1})");
  std::vector<std::pair<size_t, size_t>> windows;  // Tokens given, and tokens scored.
  for (const ScoreRequest& request : run.encoded.requests) {
    windows.emplace_back(request.texts[0].first_scored,
                         request.texts[0].tokens.size() - request.texts[0].first_scored);
  }
  CHECK(windows == decltype(windows){{1, 4}, {1, 4}, {3, 2}});
  const Result result = run.Evaluated();
  CHECK(result.summary["metrics"]["perplexity"].as_double() ==
        Approx(std::exp(-result.examples[0]["score"].as_double() / 10)));
}

TEST_CASE("an encoder keeps an input's start and a decoder its end, and cuts are counted",
          "[families]") {
  const char* settings = R"({"max_input_tokens":12,"max_new_tokens":30,"input":"{inputs}"})";
  FixtureRun bytes(AnswersOf("byt5"), settings), whole(AnswersOf("gpt2"), "{}"),
      cut(AnswersOf("gpt2"), settings);
  std::vector<Token> want;
  for (const char letter : std::string_view("the model i")) want.push_back(letter + 3);
  want.push_back(1);
  CHECK(bytes.encoded.prompts[0] == want);
  CHECK(bytes.encoded.truncated == 2);
  CHECK(cut.encoded.prompts[0] ==
        std::vector(whole.encoded.prompts[0].end() - 12, whole.encoded.prompts[0].end()));
}

TEST_CASE("training-style losses equal PyTorch's terms, per batch as in T5X", "[families]") {
  const Json known = AnswersOf("flan");
  double smoothed = 0, z = 0, tokens = 0, longest = 0;
  for (const Json& row : known["rows"].items()) {
    smoothed += row["smoothed_cross_entropy"].as_double();
    z += 0.01 * row["squared_log_sum_exp"].as_double();
    tokens += row["tokens"].as_double();
    longest = std::max(longest, row["tokens"].as_double());
  }
  const double entropy = -(0.9 * std::log(0.9) + 0.1 * std::log(0.1 / 269));
  const double total = smoothed - tokens * entropy + z;
  const Json found = FixtureRun(known, R"({"type":"score","training_eval":true,"z_loss":0.01,
      "label_smoothing":0.1,"eval_batch_size":2})")
                         .Evaluated()
                         .summary["training_metrics"];
  CHECK(found["loss"].as_double() == Approx(total / 2));
  CHECK(found["z_loss"].as_double() == Approx(z / 2));
  CHECK(found["loss_per_nonpadding_target_token"].as_double() == Approx(total / tokens));
  CHECK(found["non_padding_fraction/loss_weights"].as_double() == Approx(tokens / (4 * longest)));
}

}  // namespace trainyard
