#include "lib/eval/decoding/decoding_rules.h"

#include "lib/eval/backends/forward_pass.h"
#include "lib/formats/table/record_source.h"
#include "lib/io/local_file_system.h"
#include "tests/support/json.h"

namespace trainyard {

TEST_CASE("generation_config.json is followed as transformers' generate does", "[decoding]") {
  LocalFileSystem files;
  const auto cases = Must(OpenRecords(files, "testdata/models/decoding.jsonl"));
  int count = 0;
  for (; const std::optional<Json> next = Must(cases->Next()); ++count) {
    const Json& known = *next;
    CAPTURE(known["model"], known["rules"]);
    EvalRequest request;
    request.tokenizer =
        Cat("testdata/tokenizers/", known["model"] == "flan" ? "unigram.model" : "gpt2.json");
    const auto open =
        Must(OpenCheckpoint::Open(files, Cat("testdata/models/", TextOr(known["model"])), request));
    const DecodingRules rules = Must(ParseDecodingRules(known["rules"], 100'000, "rules"));
    CHECK(rules.ignored.empty());
    const DecodeSettings settings = {
        .method = known["beams"] == 1 ? DecodeSettings::kGreedy : DecodeSettings::kBeam,
        .max_new_tokens = static_cast<size_t>(known["new_tokens"].as_int()),
        .end_tokens = {static_cast<Token>(known["end"].as_int())},
        .rules = &rules,
        .beams = static_cast<size_t>(known["beams"].as_int()),
        .length_penalty = 0};
    std::vector<std::vector<Token>> prompts;
    for (const Json& prompt : known["prompts"].items()) {
      prompts.emplace_back();
      for (const Json& id : prompt.items())
        prompts.back().push_back(static_cast<Token>(id.as_int()));
    }
    Json texts = Json::List();
    for (const Generation& text :
         Must(Must(LoadForwardPass(*open))->Generate(prompts, settings, {})))
      texts.Push(Json::ListOf(text.tokens));
    CHECK(texts == known["texts"]);
  }
  CHECK(count == 34);
}

TEST_CASE("a key that is not followed is named, and a bad value is refused", "[decoding]") {
  const auto parse = [](std::string_view text) {
    return ParseDecodingRules(JsonOf(text), 50, "g.json");
  };
  const DecodingRules rules =
      Must(parse(R"({"do_sample":true,"top_k":50,"top_p":0.9,"use_cache":true,
      "_from_model_config":true,"pad_token_id":0,"repetition_penalty":1.0,"brand_new":1})"));
  CHECK(rules.empty());
  CHECK(Join(rules.ignored, " ") == "do_sample top_p brand_new");
  CHECK(parse(R"({"repetition_penalty":0})").status() ==
        InvalidError("g.json: repetition_penalty should be a number above 0"));
  CHECK(parse(R"({"bad_words_ids":[[3],[50]]})").status() ==
        InvalidError("g.json: bad_words_ids should be ids of the model's tokens"));
  CHECK_FALSE(parse(R"({"sequence_bias":[[[],1]]})").ok());
}

}  // namespace trainyard
