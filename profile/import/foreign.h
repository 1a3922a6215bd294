/* Files that people take for profiles that we read, and what to do with each. */
#pragma once

#include "base/error.h"

/* Fails, with the format's name and a remedy, if @data starts like one of those files. */
MUST_CHECK int foreign_refuse(const void *data, size_t len, struct error *err);
