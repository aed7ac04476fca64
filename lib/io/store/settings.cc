#include "lib/io/store/settings.h"

#include <algorithm>

#include "lib/base/numbers.h"
#include "lib/base/regex.h"
#include "lib/io/line_reader.h"
#include "lib/io/text.h"

namespace trainyard {
namespace {

using Profile = std::map<std::string, std::string>;

// Ways of getting credentials that would need another service or program.
constexpr const char* kIndirectCredentials[] = {"role_arn", "sso_session", "sso_start_url",
                                                "credential_process"};

// Adds one section of an INI file, which need not exist. Keys nested under `s3 =` join the others.
absl::StatusOr<bool> AddProfileSection(FileSystem& files, const std::string& path,
                                       const std::string& name, Profile& profile) {
  if (!files.IsFile(path)) return false;
  ASSIGN_OR_RETURN(const std::unique_ptr<ByteSource> text, OpenText(files, path));
  LineReader lines(*text, 1 << 20);
  bool found = false;
  for (bool inside = false;;) {
    ASSIGN_OR_RETURN(const std::optional<std::string_view> next, lines.Next());
    if (!next) return found;
    const std::string_view line = Trim(*next);
    if (line.starts_with('[')) {
      const std::string_view title = Trim(line.substr(1, line.find(']') - 1));
      inside = title == name || (title.starts_with("profile ") && Trim(title.substr(8)) == name);
      found |= inside;
    } else if (const size_t equals = line.find('='); inside && equals != std::string_view::npos) {
      profile[Lower(Trim(line.substr(0, equals)))] = Trim(line.substr(equals + 1));
    }
  }
}

absl::StatusOr<Profile> ReadProfile(const Environment& variable, FileSystem& files) {
  std::string name = variable("AWS_PROFILE");
  if (name.empty()) name = variable("AWS_DEFAULT_PROFILE");
  Profile profile;
  bool found = name.empty() || name == "default";
  std::vector<std::string> paths;
  for (const auto& [override, usual] : {std::pair("AWS_CONFIG_FILE", "/.aws/config"),
                                        {"AWS_SHARED_CREDENTIALS_FILE", "/.aws/credentials"}}) {
    std::string& path = paths.emplace_back(variable(override));
    if (path.empty()) path = Cat("~", usual);
    if (path.starts_with("~/")) path.replace(0, 1, variable("HOME"));
    ASSIGN_OR_RETURN(const bool has_it,
                     AddProfileSection(files, path, name.empty() ? "default" : name, profile));
    found |= has_it;
  }
  if (found) return profile;
  return InvalidError("the profile ", Quote(name), " is in neither ", Join(paths, " nor "));
}

absl::Status SetEndpoint(std::string_view url, StoreSettings& settings) {
  static const Regex pattern = *Regex::Compile(
      R"(^(https?)://([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(?::([0-9]{1,5}))?((?:/[\w.~-]+)*)/?$)");
  const std::vector<std::string_view> parts = pattern.Groups(url);
  const int64_t port =
      parts.empty() ? 0 : ParseInt(parts[3]).value_or(parts[1] == "http" ? 80 : 443);
  // It is not shown, since it may hold a password.
  if (port < 1 || port > 65535) return InvalidError("the endpoint is not http[s]://HOST[:PORT]");
  const std::string_view host =
      parts[2].starts_with('[') ? parts[2].substr(1, parts[2].size() - 2) : parts[2];
  settings.endpoint = Origin{parts[1] == "https", std::string(host), static_cast<int>(port)};
  settings.path_prefix = parts[4];
  return absl::OkStatus();
}

absl::StatusOr<Credentials> FindAwsCredentials(const Environment& variable, Profile& profile) {
  const Credentials given = {variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"),
                             variable("AWS_SESSION_TOKEN")};
  if (!given.key_id.empty() || !given.secret.empty()) return given;
  for (const char* key : kIndirectCredentials) {
    if (!profile.contains(key)) continue;
    return UnsupportedError("the profile gets its keys through ", key,
                            "; run: eval \"$(aws configure export-credentials --format env)\"");
  }
  return Credentials{profile["aws_access_key_id"], profile["aws_secret_access_key"],
                     profile["aws_session_token"]};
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

absl::StatusOr<StoreSettings> ReadStoreSettings(std::string_view scheme, const Environment& raw,
                                                FileSystem& local_files) {
  const Environment variable = [&](const char* name) { return std::string(Trim(raw(name))); };
  ASSIGN_OR_RETURN(Profile profile, ReadProfile(variable, local_files));
  const auto first = [&](std::initializer_list<const char*> names, const char* key,
                         const std::string& fallback) {
    for (const char* name : names) {
      if (!variable(name).empty()) return variable(name);
    }
    return profile[key].empty() ? fallback : profile[key];
  };
  StoreSettings settings;
  std::string endpoint = first({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, "endpoint_url", "");
  const Credentials googles = {variable("GS_ACCESS_KEY_ID"), variable("GS_SECRET_ACCESS_KEY")};
  const bool has_googles = scheme == "gs" && !Cat(googles.key_id, googles.secret).empty();
  if (scheme == "gs" && (has_googles || !variable("GS_ENDPOINT_URL").empty())) {
    endpoint = variable("GS_ENDPOINT_URL");
  }
  const bool is_google = scheme == "gs" && endpoint.empty();
  if (is_google) endpoint = "https://storage.googleapis.com";
  if (!endpoint.empty()) RETURN_IF_ERROR(SetEndpoint(endpoint, settings));
  settings.region =
      is_google ? "auto" : first({"AWS_REGION", "AWS_DEFAULT_REGION"}, "region", settings.region);
  settings.addressing = first({"AWS_S3_ADDRESSING_STYLE"}, "addressing_style", settings.addressing);
  settings.ca_bundle = first({"AWS_CA_BUNDLE"}, "ca_bundle", "");
  settings.max_attempts = static_cast<int>(std::min<int64_t>(
      ParseInt(first({"AWS_MAX_ATTEMPTS"}, "max_attempts", Cat(settings.max_attempts))).value_or(0),
      1'000'000));

  const std::string no_sign = Lower(variable("AWS_NO_SIGN_REQUEST"));
  if (no_sign.empty() || no_sign == "0" || no_sign == "no" || no_sign == "false") {
    absl::StatusOr<Credentials> found =
        has_googles ? googles : FindAwsCredentials(variable, profile);
    // Amazon's keys are not shown to Google.
    if (is_google && !has_googles && (!found.ok() || !found->key_id.starts_with("GOOG"))) {
      found = Credentials();
    }
    ASSIGN_OR_RETURN(settings.credentials, std::move(found));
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
