// A static binary cannot safely load plugins, as OpenMP, HDF5 and OpenSSL can, nor use those of the
// C library's name lookups that do. The static link sends their calls here (--wrap), where nothing
// is ever found.

#include <netdb.h>

#include <cerrno>

extern "C" {
void* __wrap_dlopen(const char*, int) { return nullptr; }
hostent* __wrap_gethostbyname(const char*) { return nullptr; }
servent* __wrap_getservbyname(const char*, const char*) { return nullptr; }
int __wrap_getservbyport_r(int, const char*, servent*, char*, size_t, servent**) { return ENOENT; }
int __wrap_getaddrinfo(const char*, const char*, const addrinfo*, addrinfo**) { return EAI_FAIL; }
}
