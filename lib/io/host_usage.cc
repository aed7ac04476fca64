#include "lib/io/host_usage.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <map>

#include "lib/base/numbers.h"
#include "lib/io/descriptor.h"
#include "lib/io/local_file_system.h"

namespace trainyard {
namespace {

// The number after "\nNAME:" in a file of /proc.
int64_t ProcNumber(std::string_view text, std::string_view name) {
  const size_t at = text.find(Cat("\n", name, ":"));
  if (at == std::string_view::npos) return 0;
  const std::string_view rest = Trim(text.substr(at + name.size() + 2));
  return ParseInt(rest.substr(0, rest.find_first_of(" \n"))).value_or(0);
}

std::string ProcText(FileSystem& files, int64_t pid, std::string_view name) {
  return "\n" + files.ReadFile(Cat("/proc/", pid, "/", name), 1 << 20).value_or("");
}

std::vector<int64_t> ProcessTree(FileSystem& files, int64_t root) {
  std::multimap<int64_t, int64_t> children;
  for (const FileInfo& entry : files.ListOrEmpty("/proc")) {
    if (const auto pid = ParseInt(entry.name))
      children.emplace(ProcNumber(ProcText(files, *pid, "status"), "PPid"), *pid);
  }
  std::vector<int64_t> tree = {root};
  for (size_t i = 0; i < tree.size(); ++i) {
    while (const auto child = children.extract(tree[i])) tree.push_back(child.mapped());
  }
  return tree;
}

}  // namespace

absl::StatusOr<uint64_t> EvictFromPageCache(const std::string& path) {
  constexpr uint64_t kBytesAtATime = 1 << 30;
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!file.is_open() || fstat(file.number(), &status) != 0) return ErrnoError(path, errno);
  fdatasync(file.number());  // Only clean pages can be dropped.
  posix_fadvise(file.number(), 0, 0, POSIX_FADV_DONTNEED);

  // The mapping is only asked about, never touched.
  const uint64_t size = status.st_size, page = sysconf(_SC_PAGESIZE);
  uint64_t resident = 0;
  for (uint64_t at = 0; at < size; at += kBytesAtATime) {
    const uint64_t length = std::min(kBytesAtATime, size - at);
    void* mapping =
        mmap(nullptr, length, PROT_READ, MAP_SHARED, file.number(), static_cast<off_t>(at));
    if (mapping == MAP_FAILED) return size;
    std::vector<unsigned char> pages(CeilDiv(length, page), 1);
    mincore(mapping, length, pages.data());
    munmap(mapping, length);
    resident +=
        page * std::ranges::count_if(pages, [](unsigned char state) { return (state & 1) != 0; });
  }
  return std::min(resident, size);
}

uint64_t OpenFileLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

ProcessUsage UsageOfProcessTree(int pid) {
  LocalFileSystem files;
  ProcessUsage usage;
  for (const int64_t member : pid == 0 ? std::vector<int64_t>{getpid()} : ProcessTree(files, pid)) {
    const std::string memory = ProcText(files, member, "smaps_rollup"),
                      io = ProcText(files, member, "io");
    usage.unique_bytes +=
        1024 * (ProcNumber(memory, "Private_Clean") + ProcNumber(memory, "Private_Dirty"));
    usage.proportional_bytes += 1024 * ProcNumber(memory, "Pss");
    usage.swap_bytes += 1024 * ProcNumber(memory, "Swap");
    usage.read_bytes += ProcNumber(io, "rchar");
    usage.storage_bytes += ProcNumber(io, "read_bytes");
    ++usage.processes;
  }
  return usage;
}

}  // namespace trainyard
