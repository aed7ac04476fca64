#pragma once

// An inference server with OpenAI's routes, as far as JSON goes in and comes out.

#include <memory>
#include <string>
#include <vector>

#include "lib/io/store/retrier.h"
#include "lib/json/json.h"

namespace trainyard {

// Each says who it is in its list of models. Any other is asked as vLLM is.
enum class Engine { kOther, kVllm, kSglang, kLlamaCpp, kLlamaCppPython };

struct ServedModel {
  std::string id;
  std::string root;  // What the server loaded it from, if it says.
  Engine engine = Engine::kOther;
  size_t max_positions = 0;  // 0 if it does not say.
  size_t slots = 0;          // How many of llama.cpp's requests keep their cache at once.
};

// Any thread may call it. Errors start with the URL, and never hold the key.
class ServerClient {
 public:
  struct Patience {
    int attempts = 10;
    double first_pause_seconds = 0.05;  // It doubles, up to 10.
  };

  // `base` is the URL that ends in /v1. `key` may be empty.
  ServerClient(Url base, std::string key, HttpTransport transport, Patience patience);
  // With the key in OPENAI_API_KEY, and for a server that is not our own, through any proxy.
  static absl::StatusOr<std::unique_ptr<ServerClient>> Create(std::string_view url, bool is_own);

  const std::string& url() const { return url_; }
  bool has_given_up() const { return !retrier_.outage().ok(); }

  // A route that starts with "../" is beside /v1. A null body makes it a GET. A server that is busy
  // or out of reach is asked again.
  absl::StatusOr<Json> Ask(std::string_view route, const Json& body = {});

  // Asks once.
  bool IsReady();

  absl::StatusOr<std::vector<ServedModel>> ListModels();

 private:
  absl::StatusOr<HttpResponse> Send(std::string_view route, std::string_view body);
  std::string WithoutKey(const std::string& answer) const;
  absl::Status Explain(const HttpResponse& response) const;

  Url base_;
  std::string url_, key_;
  HttpTransport transport_;
  Retrier retrier_;
};

}  // namespace trainyard
