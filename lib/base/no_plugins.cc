// A static binary cannot safely load plugins, as OpenMP, HDF5 and OpenSSL can, nor use those of the
// C library's name lookups that do. The static link sends their calls here (--wrap), where nothing
// is ever found.

#include <netdb.h>

#include <cerrno>
#include <cstdint>

extern "C" {
void* __wrap_dlopen(const char*, int) { return nullptr; }
hostent* __wrap_gethostbyname(const char*) { return nullptr; }
servent* __wrap_getservbyname(const char*, const char*) { return nullptr; }
int __wrap_getservbyport_r(int, const char*, servent*, char*, size_t, servent**) { return ENOENT; }
int __wrap_getservbyname_r(const char*, const char*, servent*, char*, size_t, servent**) {
  return ENOENT;
}
int __wrap_getaddrinfo(const char*, const char*, const addrinfo*, addrinfo**) { return EAI_FAIL; }

// HDF5 1.14 links its own S3 driver, which we never choose, and with it would come all of libcurl.
constexpr int kCurlFailedInit = 2;
int __wrap_curl_global_init(int64_t) { return kCurlFailedInit; }
void* __wrap_curl_easy_init() { return nullptr; }
int __wrap_curl_easy_setopt(void*, int, ...) { return kCurlFailedInit; }
int __wrap_curl_easy_perform(void*) { return kCurlFailedInit; }
void* __wrap_curl_slist_append(void*, const char*) { return nullptr; }
void __wrap_curl_slist_free_all(void*) {}
void __wrap_curl_easy_cleanup(void*) {}
void __wrap_curl_global_cleanup() {}
}
