#include <sqlite3.h>

#include <cfloat>
#include <cmath>

#include "absl/functional/function_ref.h"

#include "lib/base/numbers.h"
#include "lib/formats/events/tracked_run.h"
#include "lib/io/path.h"
#include "lib/json/yaml.h"

namespace trainyard {
namespace {

constexpr int kMaxMlflowKeyDepth = 16;
constexpr size_t kMaxMlflowParamBytes = 1 << 20;

// Names need not be unique.
std::string MlflowRunName(std::string_view name, std::string_view id) {
  return name.empty() ? std::string(id) : Cat(name, "-", id.substr(0, 8));
}

// A key with slashes is stored in folders.
absl::Status ForEachMlflowKey(
    FileSystem& files, const std::string& folder, const std::string& key, int depth,
    absl::FunctionRef<absl::Status(const std::string&, const std::string&)> visit) {
  if (depth > kMaxMlflowKeyDepth)
    return LimitError(folder, ": folders nest over ", kMaxMlflowKeyDepth, " deep");
  if (!files.IsFolder(folder)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<FileInfo> entries, files.List(folder));
  for (const FileInfo& entry : entries) {
    const std::string path = JoinPath(folder, entry.name), name = JoinPath(key, entry.name);
    if (entry.name.starts_with('.')) continue;
    RETURN_IF_ERROR(entry.is_folder ? ForEachMlflowKey(files, path, name, depth + 1, visit)
                                    : visit(path, name));
  }
  return absl::OkStatus();
}

// A line is milliseconds, value and step; old ones lack the step, and new ones may name a data set.
absl::Status TakeMlflowLines(std::string_view text, const std::string& path, uint32_t curve,
                             TrackedRun& run) {
  for (size_t number = 1, end = 0; (end = text.find('\n')) != std::string_view::npos; ++number) {
    std::string_view line = Trim(text.substr(0, end));
    text.remove_prefix(end + 1);
    const auto word = [&] {
      const std::string_view first = line.substr(0, line.find(' '));
      line.remove_prefix(std::min(line.size(), first.size() + 1));
      return first;
    };
    const std::optional<int64_t> time_ms = ParseInt(word());
    const std::optional<double> value = ParseDouble(word());
    const std::optional<int64_t> step = line.empty() ? 0 : ParseInt(word());
    if (!time_ms || !value || !step)
      return DamagedError(path, ":", number, ": is not a time, a value and a step");
    run.values.push_back({*step, static_cast<double>(*time_ms) / 1e3, *value, curve});
  }
  return absl::OkStatus();
}

std::string_view SqlText(sqlite3_stmt* row, int column) {
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(row, column));
  return {text, static_cast<size_t>(sqlite3_column_bytes(row, column))};
}

absl::Status ForEachSqlRow(sqlite3* database, const char* query,
                           absl::FunctionRef<void(sqlite3_stmt*)> visit) {
  sqlite3_stmt* row = nullptr;
  int code = sqlite3_prepare_v2(database, query, -1, &row, nullptr);
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(row, sqlite3_finalize);
  if (code == SQLITE_ERROR) return InvalidError("is no MLflow store: ", sqlite3_errmsg(database));
  while (row != nullptr && (code = sqlite3_step(row)) == SQLITE_ROW) visit(row);
  return code == SQLITE_DONE ? absl::OkStatus() : DamagedError(sqlite3_errmsg(database));
}

absl::Status ReadMlflowTables(sqlite3* database, TrackedRuns& runs) {
  absl::flat_hash_map<std::string, TrackedRun*> by_id;
  RETURN_IF_ERROR(ForEachSqlRow(
      database,
      "SELECT run_uuid, name, status FROM runs WHERE lifecycle_stage IS NOT 'deleted' ORDER BY "
      "start_time",
      [&](sqlite3_stmt* row) {
        TrackedRun& run = *(by_id[std::string(SqlText(row, 0))] = &runs.emplace_back());
        run.name = MlflowRunName(SqlText(row, 1), SqlText(row, 0));
        run.has_ended = SqlText(row, 2) != "RUNNING" && SqlText(row, 2) != "SCHEDULED";
      }));
  const auto run_of = [&](sqlite3_stmt* row) {
    const auto found = by_id.find(AbslView(SqlText(row, 0)));
    return found == by_id.end() ? nullptr : found->second;
  };
  RETURN_IF_ERROR(
      ForEachSqlRow(database, "SELECT run_uuid, key, value FROM params", [&](sqlite3_stmt* row) {
        if (TrackedRun* run = run_of(row))
          run->settings.emplace_back(SqlText(row, 1), SqlText(row, 2));
      }));
  // Without an index, rows come in the order written.
  return ForEachSqlRow(
      database, "SELECT run_uuid, key, step, timestamp, value, is_nan FROM metrics NOT INDEXED",
      [&](sqlite3_stmt* row) {
        TrackedRun* run = run_of(row);
        if (run == nullptr) return;
        double value = sqlite3_column_int(row, 5) != 0 ? NAN : sqlite3_column_double(row, 4);
        if (std::abs(value) == DBL_MAX) value *= 2;  // MLflow stores an infinity so.
        run->values.push_back({sqlite3_column_int64(row, 2), sqlite3_column_double(row, 3) / 1e3,
                               value, run->CurveNamed(SqlText(row, 1))});
      });
}

}  // namespace

absl::Status ReadMlflowFolder(FileSystem& files, const std::string& path, TrackedRuns& runs) {
  constexpr std::string_view kTextKeys[] = {"run_name", "run_id"};
  ASSIGN_OR_RETURN(const Json meta, ReadYamlFile(files, JoinPath(path, "meta.yaml"), {kTextKeys}));
  if (meta["lifecycle_stage"] == "deleted") return absl::OkStatus();
  TrackedRun& run = runs.emplace_back();
  run.name = MlflowRunName(TextOr(meta["run_name"]), TextOr(meta["run_id"], BaseName(path)));
  run.has_ended = IntOr(meta["status"], 0) >= 3;  // Finished, failed or killed.
  const auto take_param = [&](const std::string& file, const std::string& key) -> absl::Status {
    ASSIGN_OR_RETURN(std::string text, files.ReadFile(file, kMaxMlflowParamBytes));
    run.settings.emplace_back(key, std::move(text));
    return absl::OkStatus();
  };
  const auto take_metric = [&](const std::string& file, const std::string& key) -> absl::Status {
    ASSIGN_OR_RETURN(const std::string text, files.ReadFile(file, kMaxMlflowFileBytes));
    if (absl::Status status = TakeMlflowLines(text, file, run.CurveNamed(key), run); !status.ok())
      run.problems.push_back(std::move(status));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(ForEachMlflowKey(files, JoinPath(path, "params"), "", 0, take_param));
  return ForEachMlflowKey(files, JoinPath(path, "metrics"), "", 0, take_metric);
}

absl::Status ReadMlflowDatabase(FileSystem& files, const std::string& path, TrackedRuns& runs) {
  if (files.Stat(path + "-wal").value_or(FileInfo()).size_bytes > 0)
    return UnsupportedError(
        path,
        ": its newest rows are in a write-ahead log; read a copy made with sqlite3's .backup");
  ASSIGN_OR_RETURN(std::string bytes, files.ReadFile(path, kMaxMlflowFileBytes));
  if (bytes.size() < 100) return DamagedError(path, ": is too short to be a SQLite file");
  bytes[18] = bytes[19] = 1;  // In memory there is no write-ahead log to look for.
  sqlite3* database = nullptr;
  int code =
      sqlite3_open_v2(":memory:", &database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  const std::unique_ptr<sqlite3, int (*)(sqlite3*)> owner(database, sqlite3_close);
  if (code == SQLITE_OK) {
    // A view is a program in the file.
    sqlite3_db_config(database, SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
    sqlite3_db_config(database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
    sqlite3_drop_modules(database, nullptr);
    code = sqlite3_deserialize(database, "main", reinterpret_cast<unsigned char*>(bytes.data()),
                               std::ssize(bytes), std::ssize(bytes), SQLITE_DESERIALIZE_READONLY);
  }
  if (code != SQLITE_OK) return DamagedError(path, ": ", sqlite3_errstr(code));
  return At(path, ReadMlflowTables(database, runs));
}

}  // namespace trainyard
