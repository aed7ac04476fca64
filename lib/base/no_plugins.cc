// OpenMP and HDF5 can load plugins, which a static binary cannot do safely. The static link sends
// their calls of dlopen here (--wrap), where no plugin is ever found.
extern "C" void* __wrap_dlopen(const char*, int) { return nullptr; }
