/* Choosing the thread to borrow. */
#pragma once

#include "heap/inject/thread.h"

/* Tries until @deadline_ns. On success, @thread is stopped at a safe place. */
MUST_CHECK int inject_choice_stop_thread(struct inject_process *process, uint64_t deadline_ns,
					 struct inject_thread *thread, struct error *err);
