#include "runtimes/perfmap/jit.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "runtimes/perfmap/jit_file.h"
#include "tests/unit/check.h"

static void append(struct jit_file *file, const char *text)
{
	CHECK_EQ(write(file->fd, text, strlen(text)), strlen(text));
	jit_file_read(file, 1 << 20, 0);
}

static struct jit_times now(void)
{
	return (struct jit_times){ clock_mono_ns(), clock_mono_ns() };
}

TEST(jit_file_follows_a_map_that_grows_and_is_rewritten)
{
	struct jit_file file = { .fd = memfd_create("map", 0) };

	append(&file, "1000 100 old name\nnonsense\n0x1010 0x10 ne");
	CHECK_STR(jit_file_find(&file, 0x1010, now()), "old name");
	append(&file, "w\n");
	CHECK_STR(jit_file_find(&file, 0x1010, now()), "new");
	CHECK_STR(jit_file_find(&file, 0x1020, now()), "old name");
	CHECK(!jit_file_find(&file, 0x1100, now()));
	CHECK(ftruncate(file.fd, 0) == 0 && lseek(file.fd, 0, SEEK_SET) == 0);
	append(&file, "2000 10 a name long enough to make the file larger than it was\n");
	CHECK(!jit_file_find(&file, 0x1010, now()) && jit_file_find(&file, 0x2000, now()));
	jit_file_fini(&file);
}

TEST(perf_map_gives_no_name_to_an_address_while_it_changes_hands)
{
	struct jit_file file = { .fd = memfd_create("map", 0) };

	append(&file, "1000 10 old\n2000 10 kept\n");

	struct jit_times early = now();

	append(&file, "3000 10 other\n");

	struct jit_times between = now();

	append(&file, "1000 10 new\n2000 10 kept\n");
	CHECK_STR(jit_file_find(&file, 0x1000, early), "old");
	CHECK(!jit_file_find(&file, 0x1000, between));
	CHECK(!jit_file_find(&file, 0x1000, (struct jit_times){ early.first_ns, now().last_ns }));
	CHECK_STR(jit_file_find(&file, 0x2000, between), "kept");
	CHECK_STR(jit_file_find(&file, 0x1000, now()), "new");
	jit_file_fini(&file);
}

TEST(jit_table_drops_the_oldest_names_first)
{
	AUTO(jit_table) struct jit_table table = {};

	for (uint64_t i = 1000; i > 0; i--)
		jit_table_add(&table, i * 16, 16, 0, "f", 1);
	CHECK(jit_table_shrink(&table, 4096) && jit_table_bytes(&table) <= 4096);
	jit_table_sort(&table);
	CHECK(jit_table_find(&table, 16, (struct jit_times){ 0, 0 }) &&
	      !jit_table_find(&table, 16000, (struct jit_times){ 0, 0 }));
}

TEST(jitdump_follows_moved_code_in_time)
{
	const uint64_t words[] = {
		0x14a695444,	40, 0, 0, 0,			   /* the header */
		64UL << 32,	10, 0, 0, 0x1000, 16,	  0,  'f', /* a load */
		64UL << 32 | 1, 20, 0, 0, 0x1000, 0x2000, 16, 0,   /* a move */
	};
	AUTO(jit_table) struct jit_table table = {};

	CHECK_EQ(jitdump_parse(&(struct jitdump){}, reader_of(words, sizeof(words)), &table),
		 sizeof(words));
	jit_table_sort(&table);
	CHECK(!jit_table_find(&table, 0x2000, (struct jit_times){ 19, 19 }));
	CHECK_STR(jit_table_find(&table, 0x2000, (struct jit_times){ 20, 20 }), "f");
}

static void ignore_change(void *ctx, struct process *process, enum process_change change)
{
}

static void finish_task(struct jit *jit)
{
	CHECK_EQ(poll(&(struct pollfd){ jit_fd(jit), POLLIN }, 1, 10000), 1);
	jit_run(jit, true, 0);
}

TEST(jit_window_waits_for_a_last_read_that_began_before_it_closed)
{
	struct processes *processes = processes_new(
		&(struct processes_options){ .track_all = true, .changed = ignore_change });
	AUTO(free) char *path = xasprintf("/tmp/perf-%d.map", getpid());
	AUTO(fd) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600);
	struct jit *jit;
	struct error err;

	CHECK(jit_new(&jit, &err) == 0);
	processes_exec(processes, getpid(), 1);
	processes_mmap(processes, getpid(),
		       &(struct mapping_info){ .start = 0x1000, .end = 0x2000, .mapped_ns = 1 },
		       "//anon");

	struct process *process = processes_find(processes, getpid());

	CHECK(dprintf(fd, "1000 100 generated\n") > 0);
	process->sampled = true;
	jit_notice(jit, process);
	jit_run(jit, false, 0);
	finish_task(jit);
	unlink(path);
	processes_exec(processes, getpid(), 3);
	jit_run(jit, false, clock_mono_ns() + NS_PER_SEC);

	uint64_t end_ns = clock_mono_ns();

	jit_update(jit, process, end_ns - 1);
	CHECK(jit_is_updating(jit, end_ns - 1));
	finish_task(jit);
	CHECK(!jit_is_updating(jit, end_ns - 1));
	CHECK_STR(jit_name(process, 0x1010, (struct jit_times){ 2, 2 }), "generated");
	jit_free(jit);
	processes_free(processes);
}
