/* What differs between architectures in HotSpot's interpreter. */
#pragma once

#include "runtimes/hotspot/bpf/config.h"

void hotspot_configure_machine(struct hotspot_config *config, unsigned int release);
