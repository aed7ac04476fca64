// Precompiled for every test; see lib/base/precompiled.h.
#include "lib/base/precompiled.h"
#include "tests/support/catch.h"
