#include "config/commands.h"

#include "config/push_flags.h"
#include "config/query.h"

#define SETTINGS settings, &nr_settings
#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define INPUTS                                                                             \
	"A file is pprof, folded stacks, or the output of bpftrace, perf script, dtrace\n" \
	"or heaptrack_print. With none, it reads what is piped in, or else the daemon's\n" \
	"store.\n"

const struct command_row commands[] = {
	{ NULL, "--oneshot [FLAG]... [-- COMMAND...]", "take one profile", SETTINGS },
	{ NULL, "[FLAG]...", "profile continuously", SETTINGS },
	{ "report", "[FILE]... [FLAG]...", "show files or the store", report_options,
	  &nr_report_options,
	  INPUTS "\n"
		 "  smolder report --since 15m --until 5m --match service_name=shop\n"
		 "  smolder report --since 6h --growth\n"
		 "  perf script | smolder report -o flame.html\n" },
	{ "diff", "BEFORE AFTER [FLAG]...", "show what changed", diff_options, &nr_diff_options,
	  "Each side is a file, a range of time, or labels. Ranges and labels choose from\n"
	  "the store, or from any files that follow.\n\n"
	  "  smolder diff old.pb.gz new.pb.gz --fail-above 10%\n"
	  "  smolder diff 2h..1h 10m..now --normalize --type alloc_space\n"
	  "  smolder diff service_version=1.1 service_version=1.2 -o diff.html\n" },
	{ "merge", "[FILE]... -o FILE [FLAG]...", "add profiles together", merge_options,
	  &nr_merge_options,
	  INPUTS "\n"
		 "  smolder merge --since 1h --type cpu --split-by service_name -o hour.pb.gz\n" },
	{ "changes", "[FLAG]...", "find what shifted, and when", changes_options,
	  &nr_changes_options,
	  "Finds the moments in the daemon's store at which a service's CPU, allocation or\n"
	  "heap in use shifted, and says whether traffic or one function explains each.\n\n"
	  "  smolder changes --since 6h\n"
	  "  smolder changes --match service_name=shop --type cpu --json\n" },
	{ "incidents", "[ID] [FLAG]...", "list crashes and OOM kills", incidents_options,
	  &nr_incidents_options,
	  "Lists the profiled processes that died of a fatal signal or were killed for\n"
	  "memory. With an ID, it shows that one's stack, or writes its page.\n\n"
	  "  smolder incidents --since 1d\n"
	  "  smolder incidents 3 -o crash.html\n" },
	{ "top", "[FLAG]... [-- COMMAND...]", "watch what is hot now", SETTINGS,
	  "Shows services and their functions in the terminal, from the store of the running\n"
	  "daemon. If none runs, or with a command or any flag but --state-dir, it captures\n"
	  "by itself. A command's output is discarded, and it ends when top does.\n\n"
	  "  smolder top\n"
	  "  sudo smolder top --unit nginx --profile cpu,offcpu\n",
	  NAMES("state-dir", "profile", "frequency", "pid", "cgroup", "unit", "pod", "container",
		"comm") },
	{ "serve", "[FLAG]...", "show the store in a browser", serve_options, &nr_serve_options,
	  "Serves flame graphs, comparisons, changes and incidents from the daemon's store.\n"
	  "It needs only to read the store, and gives up root if it has it.\n\n"
	  "  smolder serve\n"
	  "  smolder serve --listen :7071 --listen-token-file token\n" },
	{ "push", "[FILE]... [FLAG]...", "send profiles again", push_options, &nr_push_options,
	  "A file is a window, pprof as smolder writes it, or a state directory. With none,\n"
	  "it sends a range of the daemon's store.\n\n"
	  "  smolder push --since 45m --until 10m\n"
	  "  smolder push cpu.pb.gz --url http://localhost:4040 --label service_name=shop\n",
	  NAMES("url", "protocol", "label", "tenant", "bearer-token-file", "state-dir", "config") },
	{ "check-config", "[FILE] [FLAG]...", "show the settings in effect", SETTINGS,
	  "Prints each setting's value and where it came from, with secrets hidden, or\n"
	  "exits with 2 at the first mistake. FILE is read in place of the settings file.\n\n"
	  "  sudo smolder check-config\n"
	  "  smolder check-config new.conf --frequency 49\n",
	  NAMES("config", "oneshot") },
	{ "doctor", "[--pid PID] [FLAG]...", "find what spoils profiles", SETTINGS,
	  "Checks the kernel, the privileges, the directories and the server, and gives a\n"
	  "remedy for each fault. With --pid, it samples that process for two seconds and\n"
	  "says what spoils its stacks. It exits with 1 if a check fails.\n\n"
	  "  sudo smolder doctor\n"
	  "  sudo smolder doctor --pid 1234\n",
	  NAMES("pid", "no-children", "url", "state-dir", "config") },
	{ "copy-heap-library", "DIR", "copy the heap library there", NULL, NULL,
	  "Copies libsmolder-heap.so to DIR, such as a volume that containers share, so\n"
	  "that their programs can load it with LD_PRELOAD.\n\n"
	  "  smolder copy-heap-library /opt/smolder\n" },
};

const size_t nr_commands = ARRAY_SIZE(commands);

const struct command_row *commands_find(const char *name)
{
	commands_for_each(command)
		if (command->name && strcmp(command->name, name) == 0)
			return command;
	return NULL;
}
