#include "lib/io/store/profile.h"

#include "lib/io/line_reader.h"
#include "lib/io/text.h"

namespace trainyard {
namespace {

// By title, with no quotes and no "profile " before it.
using IniSections = std::map<std::string, AwsProfile::Keys>;

std::string IniTitle(std::string_view line) {
  const std::string plain =
      ReplaceAll(ReplaceAll(Trim(line.substr(1, line.find(']') - 1)), "\"", ""), "'", "");
  const std::string_view kind = std::string_view(plain).substr(0, plain.find_first_of(" \t"));
  const std::string_view name = Trim(std::string_view(plain).substr(kind.size()));
  return name.empty() ? plain : kind == "profile" ? std::string(name) : Cat(kind, " ", name);
}

absl::StatusOr<IniSections> ReadIni(FileSystem& files, const std::string& path) {
  IniSections sections;
  if (!files.IsFile(path)) return sections;
  ASSIGN_OR_RETURN(const std::unique_ptr<ByteSource> text, OpenText(files, path));
  LineReader lines(*text, 1 << 20);
  std::string title, outer_key;
  for (size_t outer_indent = SIZE_MAX;;) {
    ASSIGN_OR_RETURN(const std::optional<std::string_view> next, lines.Next());
    if (!next) return sections;
    const std::string_view line = Trim(*next);
    const size_t equals = line.find_first_of("=:"), indent = next->find_first_not_of(" \t");
    if (line.starts_with('[')) {
      sections[title = IniTitle(line)];
      outer_indent = SIZE_MAX;
    } else if (equals != std::string_view::npos && line[0] != '#' && line[0] != ';') {
      const std::string key = Lower(Trim(line.substr(0, equals)));
      const std::string_view value = Trim(line.substr(equals + 1));
      sections[title][indent > outer_indent ? Cat(outer_key, ".", key) : key] = value;
      if (indent > outer_indent) continue;
      outer_key = key;
      outer_indent = value.empty() ? indent : SIZE_MAX;
    }
  }
}

}  // namespace

std::string AwsProfile::operator[](const std::string& key) const {
  return credentials.contains(key) ? credentials.at(key)
         : config.contains(key)    ? config.at(key)
                                   : "";
}

absl::StatusOr<AwsProfile> ReadAwsProfile(const VariableReader& variable, FileSystem& files) {
  std::string name = variable("AWS_PROFILE");
  if (name.empty()) name = variable("AWS_DEFAULT_PROFILE");
  if (name.empty()) name = "default";
  const auto path_of = [&](const char* override, const char* usual) {
    std::string path = variable(override).empty() ? usual : variable(override);
    return path.starts_with("~/") ? path.replace(0, 1, variable("HOME")) : path;
  };
  const std::string config_path = path_of("AWS_CONFIG_FILE", "~/.aws/config"),
                    keys_path = path_of("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");
  ASSIGN_OR_RETURN(IniSections config, ReadIni(files, config_path));
  ASSIGN_OR_RETURN(IniSections keys, ReadIni(files, keys_path));
  if (name != "default" && !config.contains(name) && !keys.contains(name)) {
    return InvalidError("the profile ", Quote(name), " is in neither ", config_path, " nor ",
                        keys_path);
  }
  AwsProfile profile = {config[name], keys[name]};
  const auto services = config.find("services " + profile["services"]);
  if (services != config.end()) profile.services = services->second;
  return profile;
}

}  // namespace trainyard
