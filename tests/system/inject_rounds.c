/*
 * inject-rounds PID ROUNDS CACHE_DIR: redirects a process's allocator and undoes that, over and
 * over, without the time that it takes to load BPF programs. It prints a dot for each round.
 */
#include <poll.h>

#include "agent/helpers.h"
#include "base/clock.h"
#include "heap/inject/inject.h"
#include "heap/library/library.h"
#include "process/processes.h"
#include "process/procfs.h"

static void index_files(struct objfiles *files, struct process *process)
{
	struct procfs_snapshot snapshot = {};

	procfs_snapshot_take(&snapshot, process->pid);
	vec_for_each(it, &snapshot.mappings) {
		struct file_ref ref = process_file_ref(process, *it);

		if ((*it)->kind == MAPPING_FILE)
			(*it)->file = objfiles_get(files, &ref);
		space_fill(process->space, *it);
	}
	procfs_snapshot_fini(&snapshot);
	while (objfiles_pending(files)) {
		poll(&(struct pollfd){ objfiles_fd(files), POLLIN }, 1, -1);
		objfiles_collect(files);
	}
}

int main(int argc, char **argv)
{
	helpers_run_if_asked(argv);
	if (argc != 4)
		return 2;

	struct process process = { .pid = atoi(argv[1]), .space = space_new() };
	struct objfiles_options options = { .cache_dir = argv[3], .skip_debug_info = true };
	struct inject_request request = { .pid = process.pid,
					  .space = process.space,
					  .library = library_find(),
					  .patience_ns = 30 * NS_PER_SEC };
	struct objfiles *files = NULL;
	struct error err;
	int code = objfiles_start(&options, &files, &err);

	if (code == 0)
		index_files(files, &process);
	dprintf(STDOUT_FILENO, "ready\n");
	for (int i = 0; code == 0 && i < 2 * atoi(argv[2]); i++) {
		request.redirect = i % 2 == 0;
		code = inject_run(&request, &err);
		if (code == 0 && !request.redirect)
			dprintf(STDOUT_FILENO, ".");
	}
	if (code < 0)
		fprintf(stderr, "%s\n", err.text);
	objfiles_stop(files);
	return code < 0;
}
