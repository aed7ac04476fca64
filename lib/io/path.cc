#include "lib/io/path.h"

#include <algorithm>

#include "lib/base/strings.h"

namespace trainyard {
namespace {

std::string_view WithoutFinalSlashes(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path;
}

}  // namespace

bool IsUrl(std::string_view path) {
  const size_t end = path.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+");
  return end != 0 && end != std::string_view::npos && path.substr(end).starts_with("://");
}

std::string JoinPath(std::string_view folder, std::string_view name) {
  if (folder.empty() || folder == "." || name.starts_with('/') || IsUrl(name))
    return std::string(name);
  return Cat(folder, folder.ends_with('/') ? "" : "/", name);
}

std::string_view BaseName(std::string_view path) {
  path = WithoutFinalSlashes(path);
  return path.substr(path.rfind('/') + 1);
}

std::string_view Stem(std::string_view path) {
  const std::string_view name = BaseName(path);
  return name.substr(0, name.size() - Extension(name).size());
}

std::string_view Extension(std::string_view path) {
  const std::string_view name = BaseName(path);
  const size_t dot = name.rfind('.');
  return dot == std::string_view::npos || dot == 0 ? std::string_view() : name.substr(dot);
}

std::string_view DirName(std::string_view path) {
  path = WithoutFinalSlashes(path);
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  if (IsUrl(path) && slash == path.find("://") + 2) return path;  // A bucket is its own parent.
  return WithoutFinalSlashes(path.substr(0, slash + 1));
}

bool StaysInside(std::string_view name) {
  if (name.empty() || name.starts_with('/') || IsUrl(name) ||
      name.find('\0') != std::string_view::npos) {
    return false;
  }
  const std::vector<std::string_view> parts = Split(name, '/');
  return std::find(parts.begin(), parts.end(), "..") == parts.end();
}

bool IsPlainFileName(std::string_view name) {
  return !name.empty() && name[0] != '.' && name.find('/') == std::string_view::npos &&
         Printable(name) == name;
}

}  // namespace trainyard
