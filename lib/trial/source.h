#pragma once

// One kind of thing that a run saved: a debugger trial, event logs, a trainer's state, checkpoints.

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lib/cli/context.h"
#include "lib/trial/item.h"
#include "lib/trial/selection.h"

namespace trainyard {

// One tensor over all its steps and workers.
struct TensorSummary {
  std::string run, name;
  Saved saved = Saved::kValue;
  std::optional<Dtype> dtype;
  std::optional<Shape> shape;  // At its first step.
  int64_t step_count = 0;
  std::set<std::string, std::less<>> workers;
};

enum class Depth { kNames, kValues };  // kNames may leave out types, shapes and values.

class Source {
 public:
  // Borrows `context` and `selection`.
  Source(Context& context, std::string path, const Selection& selection)
      : context_(context), path_(std::move(path)), selection_(selection) {}
  virtual ~Source() = default;

  const std::string& path() const { return path_; }

  // Replaces the pages with what has been saved since the last call, in order of run and step.
  // Damage that costs only a part is reported to the context. With `live`, what is missing may
  // still arrive.
  virtual absl::Status Refresh(bool live) = 0;
  virtual size_t page_count() const = 0;
  // Only what is selected. Any thread may call it.
  virtual void Load(size_t index, Depth depth, Page& page) const = 0;
  // Whether threads should share the work within a page, and not take a page each.
  virtual bool has_large_pages() const { return false; }

  // Sorted by run and name.
  virtual absl::StatusOr<std::vector<TensorSummary>> Summarize();
  virtual const std::vector<Collection>& collections() const { return StockCollections(); }
  virtual std::optional<bool> StepIsComplete(int64_t) const { return std::nullopt; }
  virtual bool has_ended() const { return false; }
  // When its newest file was written, in seconds since 1970.
  double last_write_seconds() const { return static_cast<double>(last_write_ns_) / 1e9; }

  // Loads and `render`s the pages on all threads, then gives each to `take` in order, after
  // reporting its problems. `text` starts empty. With `alone`, render is on the calling thread, and
  // all earlier pages have been taken.
  using Render = std::function<void(Page& page, std::string& text, bool alone)>;
  using Take = std::function<absl::Status(const std::shared_ptr<const Page>&, std::string& text)>;
  absl::Status Scan(Depth depth, const Render& render, const Take& take);
  absl::Status ForEachItem(Depth depth, const std::function<absl::Status(const HeldItem&)>& take);

 protected:
  FileSystem& files() const { return context_.files(); }
  void NoteWrite(const FileInfo& file) {
    last_write_ns_ = std::max(last_write_ns_, file.modified_ns);
  }

  Context& context_;
  const std::string path_;
  const Selection& selection_;

 private:
  int64_t last_write_ns_ = 0;
};

using SourceFactory = std::unique_ptr<Source>(Context&, std::string path, const Selection&);

// `path` is the trial's root.
SourceFactory NewSmdebugTrial;
bool IsSmdebugTrial(FileSystem& files, std::string_view folder);

// `path` is an event file, or a folder with some at any depth.
SourceFactory NewEventLog;

// `path` is a trainer_state.json, or a folder that has one, itself or in its checkpoints.
SourceFactory NewTrainerState;
std::optional<std::string> FindTrainerState(FileSystem& files, std::string_view folder);

// `path` is one checkpoint.
SourceFactory NewCheckpoint;
// `path` holds checkpoints, which are its steps.
SourceFactory NewCheckpointRun;

// What a walk below a folder finds. It does not enter trials or checkpoints.
struct LogFiles {
  struct EventFile {
    std::string run, path;
    FileInfo info;
  };
  std::vector<EventFile> events;  // By run, then by name.
  std::vector<std::string> trials;
};
absl::StatusOr<LogFiles> FindLogs(FileSystem& files, const std::string& folder);

}  // namespace trainyard
