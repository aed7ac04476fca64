#include <atomic>
#include <thread>

#include "lib/eval/server/served_predictor.h"
#include "lib/io/local_file_system.h"
#include "tests/support/json.h"

namespace trainyard {
namespace {

// A predictor whose server is a function from a request's body to a response.
struct FakeServer {
  using Handler = std::function<HttpResponse(const Json& body)>;

  FakeServer(Engine engine, const Handler& handler)
      : client(*ParseUrl("http://gpu:8000/v1"), "sesame-123",
               [handler](const Origin&, const HttpRequest& request) {
                 return handler(ParseJson(request.body, "").value_or(Json()));
               },
               {.attempts = 3, .first_pause_seconds = 0}),
        tokenizer(Must(LoadTokenizer(files, "testdata/tokenizers/gpt2.json"))),
        predictor(client, {.id = "m", .engine = engine, .max_positions = 20}, *tokenizer) {}

  absl::StatusOr<Scores> ScoreFourTokens(size_t copies = 1, size_t at_once = SIZE_MAX) {
    const std::vector<ScoreRequest> requests(copies, {.texts = {{{7, 8, 9, 10}, 2}}});
    return predictor.Score(requests, {at_once});
  }

  LocalFileSystem files;
  ServerClient client;
  std::unique_ptr<Tokenizer> tokenizer;
  ServedPredictor predictor;
};

HttpResponse CompletionOf(std::string_view choice, int prompt_tokens, int new_tokens) {
  return {200,
          {},
          Cat(R"({"choices":[)", choice, R"(],"usage":{"prompt_tokens":)", prompt_tokens,
              R"(,"completion_tokens":)", new_tokens, "}}")};
}

// As vLLM and SGLang lay it out: nothing for the first token, and one more that it wrote.
constexpr std::string_view kEchoedChoice = R"({"text":"","finish_reason":"length","logprobs":{
    "token_logprobs":[null,-1,-2,-4,-8],
    "top_logprobs":[null,{"a":-1},{"b":-2},{"c":-4,"d":-0.5},{"e":-8}]}})";

}  // namespace

TEST_CASE("a served score is that of the scored tokens alone", "[server]") {
  Json asked;
  FakeServer server(Engine::kSglang, [&](const Json& body) {
    asked = body;
    return CompletionOf(kEchoedChoice, 4, 1);
  });
  const Score score = Must(server.ScoreFourTokens())[0][0];
  CHECK(std::tuple(score.log_probability, score.tokens, score.likeliest) == std::tuple(-6, 2, 1));
  CHECK(asked == JsonOf(R"({"model":"m","prompt":[7,8,9,10],"max_tokens":1,"echo":true,"logprobs":1,
      "temperature":0,"presence_penalty":0,"frequency_penalty":0,"repetition_penalty":1})"));
}

TEST_CASE("an answer that does not score each token is an error", "[server]") {
  const auto changed = [](std::string_view from, std::string_view to) {
    return ReplaceAll(kEchoedChoice, from, to);
  };
  const auto [response, why] = GENERATE_COPY(table<HttpResponse, std::string>(
      {{CompletionOf(R"({"text":"x","logprobs":null})", 4, 1), "cannot score a prompt"},
       {CompletionOf(changed("-4,-8]", "null,-8]"), 4, 1), "leaves out a token's"},
       {CompletionOf(changed("-4,-8]", "-4]"), 4, 1), "cannot score a prompt"},
       {CompletionOf(changed("-4,-8]", "4,-8]"), 4, 1), "a probability above 1"},
       {CompletionOf(kEchoedChoice, 5, 0), "was given 4 tokens, and read 5"},
       {CompletionOf(changed("length", "abort"), 4, 1), "broke off"},
       {CompletionOf("", 4, 1), "holds no completion"},
       {HttpResponse{200, {}, "<html>"}, "no JSON object"}}));
  FakeServer server(Engine::kVllm, [answer = response](const Json&) { return answer; });
  CHECK_THAT(std::string(server.ScoreFourTokens().status().message()), Catch::Contains(why));
}

TEST_CASE("a busy server is asked again, and its words never show the key", "[server]") {
  int calls = 0;
  FakeServer busy(Engine::kVllm, [&](const Json&) {
    return ++calls < 3 ? HttpResponse{calls == 1 ? 429 : 503} : CompletionOf(kEchoedChoice, 4, 1);
  });
  CHECK(busy.ScoreFourTokens().ok());
  for (const int status : {400, 500}) {
    calls = 0;
    FakeServer broken(Engine::kVllm, [&](const Json&) {
      ++calls;
      return HttpResponse{status, {}, R"({"error":{"message":"no room for sesame-123"}})"};
    });
    CHECK(broken.ScoreFourTokens(50, 1).status().message() ==
          Cat("http://gpu:8000/v1: answers HTTP ", status, ": no room for <secret:OPENAI_API_KEY>",
              status == 500 ? "; gave up after 3 attempts" : ""));
    CHECK(calls == (status == 500 ? 3 : 1));
  }
}

TEST_CASE("as many requests are out at once as the batch size allows", "[server]") {
  std::atomic<int> out = 0, calls = 0, too_many = 0;
  FakeServer server(Engine::kVllm, [&](const Json&) {
    too_many += ++out > 5 ? 1 : 0;
    for (++calls; calls < 5;) std::this_thread::yield();
    --out;
    return CompletionOf(kEchoedChoice, 4, 1);
  });
  CHECK(Must(server.ScoreFourTokens(30, 5)).size() == 30);
  CHECK(too_many == 0);
}

TEST_CASE("a served text ends where ours would, and must fit the server", "[server]") {
  Json asked;
  FakeServer server(Engine::kVllm, [&](const Json& body) {
    asked = body;
    return CompletionOf(R"({"text":"ab","finish_reason":"length","token_ids":[30,31,2,32]})", 2, 4);
  });
  const DecodingRules rules = Must(ParseDecodingRules(
      JsonOf(R"({"repetition_penalty":1.1,"min_length":5,"suppress_tokens":[1]})"), 9, ""));
  DecodeSettings settings = {.max_new_tokens = 4, .end_tokens = {2}, .rules = &rules};
  const std::vector<std::vector<Token>> prompts = {{7, 8}};
  const Generation text = Must(server.predictor.Generate(prompts, settings, {}))[0];
  CHECK((text.ended && text.tokens == std::vector<Token>{30, 31}));
  CHECK(Json::List({asked["repetition_penalty"], asked["min_tokens"], asked["stop_token_ids"]}) ==
        JsonOf("[1.1,3,[2]]"));
  CHECK(Join(server.predictor.RulesNotFollowed(rules), " ") == "suppress_tokens");
  settings.max_new_tokens = 19;
  CHECK(absl::IsResourceExhausted(server.predictor.Generate(prompts, settings, {}).status()));
}

TEST_CASE("a text that the server stopped inside a think block is asked for again", "[server]") {
  FakeServer server(Engine::kSglang, [](const Json& body) {
    return body["stop"].is_null()
               ? CompletionOf(R"({"text":"","finish_reason":"length","token_ids":[30,31,32,33]})",
                              1, 4)
               : CompletionOf(R"({"text":"","finish_reason":"stop","token_ids":[30]})", 1, 1);
  });
  const DecodeSettings settings = {
      .max_new_tokens = 4,
      .stops = [](std::span<const Token> tokens) { return tokens.back() == 32; },
      .stop_texts = {"a"}};
  const std::vector<std::vector<Token>> prompts = {{7}};
  CHECK(Must(server.predictor.Generate(prompts, settings, {}))[0].tokens ==
        std::vector<Token>{30, 31, 32});
}

}  // namespace trainyard
