#pragma once

// Paths as text with '/' separators. Nothing here touches a file system.

#include <string>
#include <string_view>

namespace trainyard {

// Whether it starts with a scheme, as s3://bucket/key does.
bool IsUrl(std::string_view path);

// `name` below `folder`. A `name` that is absolute or a URL, or an empty `folder`, gives `name`
// itself.
std::string JoinPath(std::string_view folder, std::string_view name);

std::string_view BaseName(std::string_view path);   // "a/b.c/" gives "b.c".
std::string_view Stem(std::string_view path);       // "a/b.c.d" gives "b.c".
std::string_view Extension(std::string_view path);  // "a/b.c.d" gives ".d".
std::string_view DirName(std::string_view path);    // "a/b" gives "a", and "b" gives ".".

// Whether a name found inside a file stays within the folder it is relative to.
bool StaysInside(std::string_view name);

// Whether a name can be that of a visible file: no slash, control character or dot at its start.
bool IsPlainFileName(std::string_view name);

}  // namespace trainyard
