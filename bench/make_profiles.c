/*
 * make-profiles DIR FILES SAMPLES: writes that many pprof files, as ten-second windows. Their
 * stacks are random walks through a fixed call graph of 20,000 functions, from 50 processes.
 * With a fourth argument, "windows", they are a store's window files, and in the second half of
 * them one service has a new version that is slower.
 */
#include <fcntl.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "profile/pprof/pprof.h"
#include "store/names.h"
#include "store/stored_window.h"

#define FUNCTIONS 20000
#define PROCESSES 50
#define CALLS 4
#define MAX_DEPTH 40
#define SLOWER_PID 7
#define START_SEC 1700000000

static uint64_t next_random(void)
{
	static uint64_t count;

	return hash_u64(++count);
}

static uint32_t add_call(struct profile *profile, struct map *known, uint64_t function,
			 uint64_t call)
{
	uint64_t key = function * CALLS + call;

	if (map_get_num(known, key))
		return (uint32_t)map_get_num(known, key);

	AUTO(free)
	char *name = xasprintf("module%d::function%d", (int)function / 100, (int)function);
	AUTO(free) char *file = xasprintf("src/module%d.cc", (int)function / 100);
	const struct profile_mapping mapping = { .limit = 1 << 24,
						 .filename =
							 profile_add_string(profile, "/bin/app") };
	const struct profile_function entry = { .name = profile_add_string(profile, name),
						.filename = profile_add_string(profile, file) };
	const struct profile_line line = { profile_add_function(profile, &entry),
					   (uint32_t)call + 1 };
	uint32_t id = profile_add_location(
		profile, profile_add_mapping(profile, &mapping, PROFILE_HAS_FUNCTIONS),
		64 + key * 16, &line, 1);

	map_put_num(known, key, id);
	return id;
}

static void add_sample(struct profile *profile, struct map *known, bool is_new_version)
{
	uint64_t pid = next_random() % PROCESSES, function = pid;
	size_t depth = 8 + next_random() % (MAX_DEPTH - 8);
	bool is_slower = is_new_version && pid == SLOWER_PID;
	AUTO(free) char *service = xasprintf("service%d", (int)pid);
	const struct profile_label labels[] = {
		profile_label_num(profile, PROFILE_LABEL_PID, (int64_t)pid + 1),
		profile_label_str(profile, PROFILE_LABEL_SERVICE, service),
		profile_label_str(profile, PROFILE_LABEL_VERSION, is_slower ? "2" : ""),
	};
	uint32_t stack[MAX_DEPTH];

	for (size_t i = depth; i-- > 0;) {
		/* Most of a function's time goes to one of its calls. */
		uint64_t call = next_random() % 4 ? 0 : next_random() % CALLS;

		stack[i] = add_call(profile, known, function, call);
		function = hash_u64(function * CALLS + call + 1) % FUNCTIONS;
	}
	profile_add_sample(profile,
			   &(struct profile_sample){ stack, depth, labels, ARRAY_SIZE(labels),
						     (int64_t[]){ 1, profile->period } });
	if (is_slower)
		profile_add_sample(
			profile,
			&(struct profile_sample){ &stack[depth - 1], 1, labels, ARRAY_SIZE(labels),
						  (int64_t[]){ 2, 2 * profile->period } });
}

int main(int argc, char **argv)
{
	long count = argc >= 4 ? strtol(argv[2], NULL, 10) : 0;
	bool is_store = argc == 5;

	for (long nth = 0; nth < count; nth++) {
		AUTO(profile) struct profile *profile = profile_new(PROFILE_CPU);
		AUTO(bytes) struct bytes file = {};
		AUTO(map) struct map known = {};

		profile->period = NS_PER_SEC / 19;
		profile->duration_ns = 10 * NS_PER_SEC;
		profile->time_ns = (START_SEC + 10 * (uint64_t)nth) * NS_PER_SEC;
		while (profile_nr_samples(profile) < strtoul(argv[3], NULL, 10))
			add_sample(profile, &known, is_store && nth >= count / 2);

		const struct store_entry entry = { (uint64_t)nth + 1, profile->time_ns,
						   profile->duration_ns };
		AUTO(free)
		char *path = is_store ? xasprintf("%s/%s", argv[1], store_name_of(entry).text) :
					xasprintf("%s/%04ld.pb.gz", argv[1], nth);
		AUTO(fd) int fd = creat(path, 0644);

		if (is_store)
			stored_window_encode(&(struct stored_window){ entry.time_ns,
								      entry.duration_ns,
								      .profiles = { &profile, 1 } },
					     &file);
		else
			pprof_encode(profile, &file);
		if (file_write_all(fd, file.items, file.len) < 0)
			return EXIT_FAILURE;
	}
	return !count;
}
