/* Attaches the programs that time threads' waits, and reads their list of those still waiting. */
#pragma once

#include "capture/bpf/programs.h"

struct waits;

/* Waits that are in progress count from now. Borrows @programs. */
MUST_CHECK int waits_start(struct programs *programs, struct waits **out, struct error *err);
void waits_stop(struct waits *waits); /* accepts NULL */
/* Takes up the program that programs_load_late() has loaded. */
MUST_CHECK int waits_renew(struct waits *waits, struct error *err);
/* Call it when a CPU has come online. */
MUST_CHECK int waits_cover_cpus(struct waits *waits, struct error *err);
/* Appends records that each start with a sleeper_note. Their time is not reported again. */
MUST_CHECK int waits_list_sleepers(struct waits *waits, struct bytes *out, struct error *err);
