#include "lib/io/store/settings.h"

#include <algorithm>

#include "lib/base/numbers.h"

namespace trainyard {
namespace {

constexpr std::string_view kGoogleHost = "storage.googleapis.com";

// Empty for Amazon's own.
absl::StatusOr<std::string> FindAwsEndpoint(const VariableReader& variable, AwsProfile profile) {
  std::string ignores = variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS");
  if (ignores.empty()) ignores = profile["ignore_configured_endpoint_urls"];
  if (Lower(ignores) == "true") return "";
  for (const char* name : {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}) {
    if (!variable(name).empty()) return variable(name);
  }
  if (!profile.services && !profile["services"].empty()) {
    return InvalidError("the profile names the services ", Quote(profile["services"]),
                        ", but the config file has no such section");
  }
  // The last is where the AWS CLI's endpoint plugin keeps it.
  for (const std::string& url : {profile.services ? (*profile.services)["s3.endpoint_url"] : "",
                                 profile["endpoint_url"], profile["s3.endpoint_url"]}) {
    if (!url.empty()) return url;
  }
  return "";
}

absl::Status SetEndpoint(std::string_view text, StoreSettings& settings) {
  if (text.ends_with('/')) text.remove_suffix(1);
  const std::optional<Url> url = ParseUrl(text);
  // It is not shown, since it may hold a password.
  if (!url || !url->query.empty() || url->path != EscapeForUrl(url->path, true)) {
    return InvalidError("the endpoint is not http[s]://HOST[:PORT]");
  }
  settings.endpoint = url->origin;
  settings.path_prefix = url->path;
  return absl::OkStatus();
}

// In botocore's order. A login that needs another service or program is an error, where it would
// have been used.
absl::StatusOr<Credentials> FindAwsCredentials(const VariableReader& variable, AwsProfile profile) {
  const auto either = [](const std::string& a, const std::string& b) { return a.empty() ? b : a; };
  const Credentials given = {variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"),
                             either(variable("AWS_SESSION_TOKEN"), variable("AWS_SECURITY_TOKEN"))};
  if (!given.key_id.empty() || !given.secret.empty()) return given;
  const bool has_own_file = profile.credentials.contains("aws_access_key_id");
  std::vector<std::string> logins = {"web_identity_token_file", "role_arn", "sso_account_id",
                                     "sso_role_name"};
  if (!has_own_file)
    logins.insert(logins.end(),
                  {"sso_session", "sso_start_url", "login_session", "credential_process"});
  for (const std::string& key : logins) {
    if (profile[key].empty()) continue;
    return UnsupportedError("the profile gets its keys through ", key, "; ", kExportCredentials);
  }
  AwsProfile::Keys& keys = has_own_file ? profile.credentials : profile.config;
  return Credentials{keys["aws_access_key_id"], keys["aws_secret_access_key"],
                     either(keys["aws_session_token"], keys["aws_security_token"])};
}

absl::Status CheckStoreSettings(const StoreSettings& settings) {
  const Credentials& who = settings.credentials;
  if (who.key_id.empty() != who.secret.empty()) {
    return InvalidError("an access key id and its secret key must both be set");
  }
  const auto is_visible = [](char letter) { return letter > ' ' && letter < 127; };
  if (!std::ranges::all_of(Cat(who.key_id, who.token), is_visible)) {
    return InvalidError("the access key id or session token has a space or a control character");
  }
  if (settings.region.find_first_not_of(
          "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_") !=
      std::string::npos) {
    return InvalidError("the region ", Quote(settings.region), " is no region's name");
  }
  return settings.max_attempts >= 1 ? absl::OkStatus()
                                    : InvalidError("AWS_MAX_ATTEMPTS is not a count from 1");
}

}  // namespace

absl::StatusOr<StoreSettings> ReadStoreSettings(std::string_view scheme, const VariableReader& raw,
                                                FileSystem& local_files) {
  const VariableReader variable = [&](const char* name) { return std::string(Trim(raw(name))); };
  ASSIGN_OR_RETURN(const AwsProfile profile, ReadAwsProfile(variable, local_files));
  const auto first = [&](std::initializer_list<const char*> names, const char* key,
                         const std::string& fallback) {
    for (const char* name : names) {
      if (!variable(name).empty()) return variable(name);
    }
    return profile[key].empty() ? fallback : profile[key];
  };
  StoreSettings settings;
  ASSIGN_OR_RETURN(const std::string aws_endpoint, FindAwsEndpoint(variable, profile));
  std::string endpoint = aws_endpoint;
  const Credentials googles = {variable("GS_ACCESS_KEY_ID"), variable("GS_SECRET_ACCESS_KEY")};
  const bool has_googles = scheme == "gs" && !Cat(googles.key_id, googles.secret).empty();
  if (scheme == "gs" && (has_googles || !variable("GS_ENDPOINT_URL").empty())) {
    endpoint = variable("GS_ENDPOINT_URL");
  }
  const bool is_google = scheme == "gs" && endpoint.empty();
  if (is_google) endpoint = Cat("https://", kGoogleHost);
  if (!endpoint.empty()) RETURN_IF_ERROR(SetEndpoint(endpoint, settings));
  settings.transcodes =
      scheme == "gs" || (settings.endpoint && settings.endpoint->host == kGoogleHost);
  settings.proxies = {first({"http_proxy", "HTTP_PROXY"}, "", ""),
                      first({"https_proxy", "HTTPS_PROXY"}, "", ""),
                      first({"no_proxy", "NO_PROXY"}, "", "")};
  settings.region =
      is_google ? "auto" : first({"AWS_REGION", "AWS_DEFAULT_REGION"}, "region", settings.region);
  settings.addressing = first({"AWS_S3_ADDRESSING_STYLE"}, "s3.addressing_style",
                              first({}, "addressing_style", settings.addressing));
  settings.ca_bundle = first({"AWS_CA_BUNDLE"}, "ca_bundle", "");
  settings.max_attempts = static_cast<int>(std::min<int64_t>(
      ParseInt(first({"AWS_MAX_ATTEMPTS"}, "max_attempts", Cat(settings.max_attempts))).value_or(0),
      1'000'000));

  const std::string no_sign = Lower(variable("AWS_NO_SIGN_REQUEST"));
  if (no_sign.empty() || no_sign == "0" || no_sign == "no" || no_sign == "false") {
    absl::StatusOr<Credentials> found =
        has_googles ? googles : FindAwsCredentials(variable, profile);
    // AWS's keys are shown only to AWS's endpoint.
    if (endpoint != aws_endpoint && !has_googles &&
        (!found.ok() || !found->key_id.starts_with("GOOG"))) {
      found = Credentials();
    }
    ASSIGN_OR_RETURN(settings.credentials, std::move(found));
    for (const char* name : {"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_FULL_URI",
                             "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"}) {
      if (!variable(name).empty()) settings.unused_login = name;
    }
  }
  RETURN_IF_ERROR(CheckStoreSettings(settings));
  return settings;
}

std::pair<Origin, std::string> AddressOfBucket(const StoreSettings& settings,
                                               const std::string& bucket,
                                               const std::string& region) {
  Origin origin = settings.endpoint.value_or(
      Origin{.host = Cat("s3.", region, ".amazonaws.com", region.starts_with("cn-") ? ".cn" : "")});
  // A dot in the bucket's name would not match the certificate's wildcard.
  const bool is_label =
      bucket.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string::npos;
  if (!is_label || settings.addressing == "path" ||
      (settings.endpoint && settings.addressing != "virtual")) {
    return {origin, Cat(settings.path_prefix, "/", bucket, "/")};
  }
  origin.host = Cat(bucket, ".", origin.host);
  return {origin, settings.path_prefix + "/"};
}

}  // namespace trainyard
