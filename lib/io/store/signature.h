#pragma once

// AWS Signature Version 4, for S3.

#include <string>
#include <string_view>

#include "absl/time/time.h"

#include "lib/io/store/settings.h"

namespace trainyard {

// Every byte but letters, digits and -._~ becomes %XX. So does '/', unless `is_path`.
std::string EscapeForUrl(std::string_view text, bool is_path);

// Adds the headers that prove who sends `request`. It must have its host header, and its query
// must be sorted by name.
void SignRequest(const Credentials& credentials, std::string_view region, absl::Time now,
                 HttpRequest& request);

}  // namespace trainyard
