/* Swift's mangled names, as far as the module, the enclosing types and the function. */
#pragma once

#include "base/compiler.h"

bool swift_is_mangled(const char *name);
/* Such as "App.Cache.lookup"; NULL if @name is not understood. The caller frees it. */
MUST_CHECK char *swift_demangle(const char *name);
