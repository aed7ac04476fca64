#include <cstdlib>
#include <filesystem>

#include "lib/io/local_file_system.h"
#include "lib/io/path.h"
#include "tests/support/catch.h"
#include "tests/support/memory_file_system.h"

namespace trainyard {
namespace {

// What every file system promises, checked below the empty folder `root`.
void CheckFileSystemContract(FileSystem& files, const std::string& root) {
  Must(files.PutAtomic(root + "/b.txt", "old"));
  const uint64_t old_version = Must(files.Stat(root + "/b.txt")).version;
  Must(files.PutAtomic(root + "/b.txt", "0123456789"));
  Must(files.PutAtomic(root + "/a/deep/c", ""));
  CHECK(Must(files.Stat(root + "/b.txt")).version != old_version);

  const std::vector<FileInfo> entries = Must(files.List(root));
  REQUIRE(entries.size() == 2);
  CHECK((entries[0].name == "a" && entries[0].is_folder));
  CHECK((entries[1].name == "b.txt" && entries[1].size_bytes == 10));

  const std::unique_ptr<File> file = Must(files.Open(root + "/b.txt"));
  CHECK(Must(file->ReadRange(7, 3)) == "789");
  CHECK(Outcome(file->ReadRange(7, 4)) ==
        root + "/b.txt: the file ends before the 4 bytes wanted at byte 7; was it cut short?");
  CHECK(absl::IsDataLoss(file->ReadRange(1, UINT64_MAX).status()));
  CHECK(Outcome(files.ReadFile(root + "/b.txt", 9)) == root + "/b.txt: is over the limit of 9 B");
  CHECK(Outcome(files.Open(root + "/none")) == root + "/none: no such file or directory");
  CHECK(absl::IsNotFound(files.List(root + "/none").status()));
}

}  // namespace

TEST_CASE("the in-memory store keeps the file system's promises", "[files]") {
  MemoryFileSystem files;
  CheckFileSystemContract(files, "bucket");
}

TEST_CASE("the local file system keeps them too", "[files]") {
  std::string root = std::filesystem::temp_directory_path() / "trainyard-XXXXXX";
  REQUIRE(mkdtemp(root.data()) != nullptr);
  LocalFileSystem files;
  CheckFileSystemContract(files, root);
  std::filesystem::remove_all(root);
}

TEST_CASE("paths split at their last slash and dot", "[path]") {
  CHECK(BaseName("a/b.c/") == "b.c");
  CHECK(Stem("a/b.c.d") == "b.c");
  CHECK(Extension("a.b/.hidden").empty());
  CHECK(DirName("/a") == "/");
  CHECK(DirName("a") == ".");
  CHECK(JoinPath("a", "/b") == "/b");
}

TEST_CASE("a name from a file cannot leave its folder", "[path]") {
  CHECK(StaysInside("./a/..b"));
  for (const char* name : {"", "/etc/passwd", "a/../../b", ".."}) CHECK_FALSE(StaysInside(name));
}

}  // namespace trainyard
