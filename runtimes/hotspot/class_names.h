/* From the JVM's own names for classes to those that people write. */
#pragma once

#include "base/compiler.h"

/*
 * The VM numbers the classes that it makes, and adds their address. This cuts both off, in place.
 */
void class_name_make_stable(char *class);
/* "[Ljava/lang/String;" is "java.lang.String[]". The caller frees it. */
MUST_CHECK char *class_name_readable(const char *class);
