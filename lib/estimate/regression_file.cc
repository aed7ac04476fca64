#include "lib/estimate/regression_file.h"

#include "lib/json/parse.h"

namespace trainyard {

absl::StatusOr<Regression> ReadRegressionFile(FileSystem& files, const std::string& path) {
  ASSIGN_OR_RETURN(const Json model, ReadJsonFile(files, path));
  ASSIGN_OR_RETURN(BoostedTrees trees, At(path, BoostedTrees::Parse(model)));
  return Regression{std::move(trees)};
}

}  // namespace trainyard
