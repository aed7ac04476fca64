#pragma once

// The members of a zip or zip64 archive, stored or deflated. Their CRCs are not checked.

#include <map>
#include <string>
#include <string_view>

#include "lib/formats/file_views.h"

namespace trainyard {

inline constexpr size_t kMaxZipMembers = 1'000'000;

inline bool LooksLikeZip(std::string_view head) { return head.starts_with("PK\3\4"); }

// By name. Reads only the directory and each member's header.
absl::StatusOr<std::map<std::string, SharedFile>> OpenZip(const SharedFile& file);

}  // namespace trainyard
