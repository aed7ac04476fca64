#include "lib/eval/server/client.h"

#include <algorithm>

#include "lib/base/environment.h"
#include "lib/base/numbers.h"
#include "lib/base/secrets.h"
#include "lib/base/utf8.h"
#include "lib/io/signals.h"
#include "lib/json/parse.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

constexpr int kCompletionSeconds = 3600;  // Nothing comes until the whole text is written.

Engine EngineOf(const Json& card) {
  const Json& owner = card["owned_by"];
  if (owner == "me" && card["permissions"].is_array()) return Engine::kLlamaCppPython;
  return owner == "vllm"       ? Engine::kVllm
         : owner == "sglang"   ? Engine::kSglang
         : owner == "llamacpp" ? Engine::kLlamaCpp
                               : Engine::kOther;
}

size_t CountOr0(const Json& value) { return std::clamp<int64_t>(IntOr(value, 0), 0, INT32_MAX); }

}  // namespace

ServerClient::ServerClient(Url base, std::string key, HttpTransport transport, Patience patience)
    : base_(std::move(base)),
      url_(Cat(base_.origin.is_secure ? "https://" : "http://", base_.origin.authority(),
               base_.path)),
      key_(std::move(key)),
      transport_(std::move(transport)),
      retrier_(patience.attempts, patience.first_pause_seconds, 10) {}

absl::StatusOr<std::unique_ptr<ServerClient>> ServerClient::Create(std::string_view url,
                                                                   bool is_own) {
  std::optional<Url> base = ParseUrl(url);
  if (!base || !base->query.empty())
    return UsageError("--server takes http[s]://HOST[:PORT]/v1; a key goes in OPENAI_API_KEY");
  while (base->path.ends_with('/')) base->path.pop_back();
  if (base->path.empty()) base->path = "/v1";
  const std::string key(Trim(Variable("OPENAI_API_KEY")));
  if (std::ranges::any_of(key, [](unsigned char byte) { return byte < ' ' || byte > '~'; }))
    return UsageError("OPENAI_API_KEY holds a line break or another character that no key has");
  return std::make_unique<ServerClient>(
      *std::move(base), key,
      NewHttpTransport("", is_own ? ProxyVariables() : ProxyVariables::FromEnvironment()),
      Patience());
}

absl::StatusOr<HttpResponse> ServerClient::Send(std::string_view route, std::string_view body) {
  HttpRequest request = {
      .path = route.starts_with("../")
                  ? Cat(base_.path.substr(0, base_.path.rfind('/')), route.substr(2))
                  : Cat(base_.path, "/", route),
      .headers = {{"host", base_.origin.authority()}},
      .body = body};
  if (!key_.empty()) request.headers["authorization"] = "Bearer " + key_;
  if (!body.empty()) {
    request.method = "POST";
    request.headers["content-type"] = "application/json";
    request.silent_seconds = kCompletionSeconds;
  }
  return transport_(base_.origin, request);
}

absl::Status ServerClient::Explain(const HttpResponse& response) const {
  const int status = response.status;
  if (status == 200) return absl::OkStatus();
  const Json body = ParseJson(response.body, "").value_or(Json());
  std::string said = response.body;
  for (const Json* words :
       {&body["detail"], &body["message"], &body["error"], &body["error"]["message"]})
    said = std::string(TextOr(*words, said));
  if (!key_.empty()) said = ReplaceAll(said, key_, SecretMark("OPENAI_API_KEY"));
  said = Printable(RepairUtf8(Trim(HideSecretsInText(said.substr(0, 4096))).substr(0, 300)));
  // A refusal of a key may quote any part of it.
  if (status == 401 || status == 403) {
    return InvalidError("answers HTTP ", status,
                        key_.empty() ? "; set OPENAI_API_KEY" : "; is OPENAI_API_KEY its key?");
  }
  const bool may_pass = status == 408 || status == 429 || (status >= 500 && status != 501);
  return {may_pass ? absl::StatusCode::kUnavailable : absl::StatusCode::kInvalidArgument,
          Cat("answers HTTP ", status, said.empty() ? "" : ": ", said,
              status == 404 && !url_.ends_with("/v1") ? "; should the URL end in /v1?" : "")};
}

// A short key is a stand-in, such as "EMPTY", and may well be a word of a real answer.
std::string ServerClient::WithoutKey(const std::string& answer) const {
  return key_.size() < 8 ? answer : ReplaceAll(answer, key_, SecretMark("OPENAI_API_KEY"));
}

absl::StatusOr<Json> ServerClient::Ask(std::string_view route, const Json& body) {
  const std::string text = body.is_null() ? "" : ToJsonText(body);
  double asked_pause = 0;
  const auto attempt = [&] {
    SleepSeconds(std::clamp(std::exchange(asked_pause, 0), 0.0, 60.0));
    return Send(route, text);
  };
  const auto explain = [&](HttpResponse& response) {
    asked_pause = static_cast<double>(ParseInt(response.headers["retry-after"]).value_or(0));
    return Explain(response);
  };
  ASSIGN_OR_RETURN(const HttpResponse response, retrier_.Send(url_, attempt, explain));
  // A token that is a part of a character may come as it is.
  absl::StatusOr<Json> answer = ParseJson(RepairUtf8(WithoutKey(response.body)), "");
  if (answer.ok() && answer->is_object()) return answer;
  return InvalidError(url_, ": its answer is no JSON object; is it an inference server?");
}

// llama.cpp lists its model while that is still being read. A refusal will not pass by waiting.
bool ServerClient::IsReady() {
  return std::ranges::all_of(std::array{"models", "../health"}, [&](const char* route) {
    const absl::StatusOr<HttpResponse> response = Send(route, "");
    return response.ok() && response->status < 500;
  });
}

absl::StatusOr<std::vector<ServedModel>> ServerClient::ListModels() {
  ASSIGN_OR_RETURN(const Json list, Ask("models"));
  std::vector<ServedModel> models;
  for (const Json& card : list["data"].items()) {
    if (TextOr(card["id"]).empty()) continue;
    models.push_back({card["id"].as_string(), std::string(TextOr(card["root"])), EngineOf(card),
                      CountOr0(card["max_model_len"])});
    // An adapter has its base's limit.
    if (models.back().max_positions == 0) models.back().max_positions = models[0].max_positions;
  }
  if (models.empty()) return InvalidError(url_, ": lists no model");
  if (models[0].engine != Engine::kLlamaCpp) return models;
  const Json properties = Ask("../props").value_or(Json());
  for (ServedModel& model : models) {
    model.max_positions = CountOr0(properties["default_generation_settings"]["n_ctx"]);
    model.slots = std::max<size_t>(CountOr0(properties["total_slots"]), 1);
  }
  return models;
}

}  // namespace trainyard
