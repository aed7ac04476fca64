#include "lib/io/store/hub_client.h"

#include <algorithm>

namespace trainyard {
namespace {

constexpr double kFirstHubPauseSeconds = 0.25, kLongestHubPauseSeconds = 4;

std::string FirstSet(const VariableReader& variable, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (std::string value = variable(name); !value.empty()) return value;
  }
  return "";
}

// The first of these variables, or else `name` in huggingface_hub's home.
std::string HubPath(const VariableReader& variable, std::initializer_list<const char*> names,
                    std::string_view name) {
  constexpr std::pair<const char*, const char*> kHomes[] = {
      {"HF_HOME", "/"}, {"XDG_CACHE_HOME", "/huggingface/"}, {"HOME", "/.cache/huggingface/"}};
  std::string path = FirstSet(variable, names);
  for (const auto& [home, below] : kHomes) {
    if (path.empty() && !variable(home).empty()) path = Cat(variable(home), below, name);
  }
  return path.starts_with("~/") ? variable("HOME") + path.substr(1) : path;
}

}  // namespace

std::string HubCacheFolder(const VariableReader& variable) {
  return HubPath(variable, {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, "hub");
}

std::string DatasetsCacheFolder(const VariableReader& variable) {
  return HubPath(variable, {"HF_DATASETS_CACHE"}, "datasets");
}

absl::StatusOr<HubSettings> ReadHubSettings(const VariableReader& variable, FileSystem& home) {
  const auto first = [&](std::initializer_list<const char*> names) {
    return FirstSet(variable, names);
  };
  HubSettings settings;
  if (const std::string given = variable("HF_ENDPOINT"); !given.empty()) {
    const std::optional<Url> url = ParseUrl(given);
    if (!url || !url->query.empty())
      return InvalidError("HF_ENDPOINT is not http[s]://HOST[:PORT][/PATH]");
    settings.endpoint = *url;
    while (settings.endpoint.path.ends_with('/')) settings.endpoint.path.pop_back();
  }
  settings.proxies = ProxyVariables::FromEnvironment();
  settings.is_offline =
      ParseYesOrNo(first({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})).value_or(false);
  if (ParseYesOrNo(variable("HF_HUB_DISABLE_IMPLICIT_TOKEN")).value_or(false)) return settings;
  settings.token = Trim(first({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}));
  const std::string file = HubPath(variable, {"HF_TOKEN_PATH"}, "token");
  if (settings.token.empty() && home.IsFile(file)) {
    ASSIGN_OR_RETURN(const std::string text, home.ReadFile(file, 16 << 10));
    settings.token = Trim(text);
  }
  if (!std::ranges::all_of(settings.token, [](char c) { return c > ' ' && c <= '~'; }))
    return InvalidError("the hub's token is not one word; mend HF_TOKEN or ", file);
  return settings;
}

Url HubClient::Address(std::string_view path, std::string query) const {
  return {settings_.endpoint.origin, Cat(settings_.endpoint.path, path), std::move(query)};
}

HubClient::HubClient(HubSettings settings, HttpTransport transport)
    : settings_(std::move(settings)),
      transport_(std::move(transport)),
      retrier_(settings_.max_attempts, kFirstHubPauseSeconds, kLongestHubPauseSeconds) {}

absl::StatusOr<HttpResponse> HubClient::Get(std::string_view path, Url& url,
                                            const HttpHeaders& headers) {
  if (settings_.is_offline)
    return InvalidError(path, ": the hub is not asked, since HF_HUB_OFFLINE or its like is set");
  Url last;
  absl::StatusOr<HttpResponse> response = retrier_.Send(
      path, [&] { return Follow(last = url, headers); },
      [&](HttpResponse& answer) { return Explain(last, answer); });
  if (response.ok()) url = std::move(last);
  return response;
}

absl::StatusOr<HttpResponse> HubClient::Follow(Url& url, const HttpHeaders& headers) {
  for (int hops = 0; hops <= kMaxRedirects; ++hops) {
    HttpRequest request = {.path = url.path, .query = url.query, .headers = headers};
    request.headers["host"] = url.origin.authority();
    request.headers["accept-encoding"] = "identity";
    if (!settings_.token.empty() && url.origin == settings_.endpoint.origin)
      request.headers["authorization"] = "Bearer " + settings_.token;
    ASSIGN_OR_RETURN(HttpResponse response, transport_(url.origin, request));
    if (!IsRedirect(response.status) || !response.headers.contains("location")) return response;
    ASSIGN_OR_RETURN(url, RedirectTarget(url.origin, response.headers["location"]));
  }
  return InvalidError("the hub redirects over ", kMaxRedirects, " times");
}

// No text of the server's is shown, since it may repeat the request's token.
absl::Status HubClient::Explain(const Url& url, HttpResponse& response) const {
  const int status = response.status;
  if (status / 100 == 2) return absl::OkStatus();
  const std::string answer = Cat(url.origin.authority(), " answers HTTP ", status);
  if ((status >= 500 && status != 501) || status == 408 || status == 429)
    return absl::UnavailableError(answer);
  if (url.origin != settings_.endpoint.origin) {
    return InvalidError("the hub redirects to another host, which gets no token, and ", answer);
  }
  const std::string &code = response.headers["x-error-code"],
                    &message = response.headers["x-error-message"];
  const std::string_view remedy = settings_.token.empty() ? "set HF_TOKEN or run `hf auth login`"
                                                          : "use a token that may read it";
  if (code == "GatedRepo") {
    return absl::PermissionDeniedError(
        Cat("the repository is gated; accept its terms on its page, and ", remedy));
  }
  if (code == "RevisionNotFound") return MissingError("the repository has no such revision");
  if (code == "EntryNotFound") return MissingError("no such file or folder");
  if (message == "Invalid credentials in Authorization header") {
    return absl::PermissionDeniedError(
        "the hub does not accept the token; mend HF_TOKEN or run `hf auth login`");
  }
  if (code == "RepoNotFound" || status == 401)
    return MissingError("the hub has no such repository; if it is private, ", remedy);
  if (status == 404) return MissingError("the hub has no such repository, revision or file");
  if (status == 403) return absl::PermissionDeniedError(Cat(answer, "; ", remedy));
  return InvalidError(answer);
}

}  // namespace trainyard
