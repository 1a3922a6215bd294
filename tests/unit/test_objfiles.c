#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "objfile/objfiles.h"
#include "tests/unit/elf_fixture.h"

static struct objfiles *start(const char *cache_dir)
{
	struct objfiles *files = NULL;
	struct error err;

	CHECK_EQ(objfiles_start(&(struct objfiles_options){ .cache_dir = cache_dir }, &files, &err),
		 0);
	return files;
}

static struct objfile *await(struct objfiles *files, struct objfile *file)
{
	while (objfile_state(file) == OBJFILE_PENDING) {
		CHECK_EQ(poll(&(struct pollfd){ objfiles_fd(files), POLLIN }, 1, 60000), 1);
		CHECK(objfiles_collect(files) || objfile_state(file) == OBJFILE_PENDING);
	}
	return file;
}

static struct objfile *load(struct objfiles *files, const char *name)
{
	struct file_ref ref = fixture_map(fixture_path(name));
	struct objfile *file = await(files, objfiles_get(files, &ref));

	fixture_unmap(&ref);
	return file;
}

static bool defines(const struct objfile *file, const char *function)
{
	uint64_t file_off;

	return objfile_state(file) == OBJFILE_READY &&
	       index_find_function(objfile_index(file), function, &file_off);
}

TEST(objfiles_shares_one_index_among_copies_but_not_look_alikes)
{
	struct objfiles *files = start(NULL);

	fixture_library("a", "aaa");
	fixture_library("b", "bbb"); /* the same size and build-id */
	CHECK(fixture_shell("cp a copy"));

	struct objfile *a = load(files, "a"), *b = load(files, "b"), *copy = load(files, "copy");

	CHECK(defines(a, "aaa") && defines(b, "bbb"));
	CHECK(objfile_serial(a) && objfile_serial(a) != objfile_serial(b));
	CHECK(objfile_serial(a) == objfile_serial(copy) && objfile_index(a) == objfile_index(copy));
	CHECK(load(files, "a") == a);
	objfiles_stop(files);
}

TEST(objfiles_notices_a_file_overwritten_in_place)
{
	struct objfiles *files = start(fixture_path("cache"));
	struct file_ref early = fixture_map(fixture_library("a", "aaa"));
	struct objfile *old = load(files, "a");

	fixture_library("b", "bbb");
	fixture_tick();
	CHECK(fixture_shell("cat b > a"));
	CHECK(defines(load(files, "a"), "bbb") && defines(old, "aaa"));
	CHECK_EQ(objfile_state(objfiles_get(files, &early)), OBJFILE_FAILED);
	objfiles_stop(files);
}

TEST(objfiles_tells_large_files_apart_between_the_sampled_blocks)
{
	struct objfiles *files = start(fixture_path("cache"));

	fixture_library("a", "aaa");
	CHECK(fixture_shell("truncate -s 20M a && cp -p a same && sleep 0.02 && cp a patched && "
			    "printf x | dd of=patched bs=1 seek=300000 conv=notrunc status=none"));

	uint32_t serial = objfile_serial(load(files, "a"));

	CHECK_EQ(objfile_serial(load(files, "same")), serial);
	CHECK(objfile_serial(load(files, "patched")) != serial);
	objfiles_stop(files);
}

static void load_in_new_run(void)
{
	struct objfiles *files = start(fixture_path("cache"));

	CHECK(defines(load(files, "a"), "aaa"));
	objfiles_stop(files);
}

TEST(objfiles_reuses_its_cache_and_rebuilds_a_damaged_entry)
{
	fixture_library("a", "aaa");
	load_in_new_run();
	CHECK(fixture_shell("ln cache/*.index first"));
	load_in_new_run();
	CHECK(fixture_shell("test first -ef cache/*.index"));
	CHECK(fixture_shell("printf damage | dd of=first bs=1 seek=220 conv=notrunc status=none"));
	load_in_new_run();
	CHECK(fixture_shell("test -f cache/*.index && ! test first -ef cache/*.index"));
}

TEST(objfiles_remembers_a_bad_file_and_logs_it_once)
{
	struct objfiles *files = start(NULL);
	int saved = dup(STDERR_FILENO), log = creat(fixture_path("log"), 0600);

	fixture_library("a", "aaa");
	CHECK(fixture_shell("head -c 100 a > cut && cp cut cut2 && echo hello > text"));
	dup2(log, STDERR_FILENO);

	struct objfile *cut = load(files, "cut"), *again = load(files, "cut");
	struct objfile *copy = load(files, "cut2"), *text = load(files, "text");

	dup2(saved, STDERR_FILENO);
	CHECK(objfile_state(cut) == OBJFILE_FAILED && !objfile_index(cut) && again == cut);
	CHECK(objfile_state(copy) == OBJFILE_FAILED && objfile_state(text) == OBJFILE_FAILED);
	CHECK(fixture_shell("test $(wc -l < log) = 1 && grep -q 'cut: .*headers are damaged' log"));
	CHECK(defines(load(files, "a"), "aaa"));
	objfiles_stop(files);
}

TEST(objfiles_tries_again_through_another_process)
{
	if (geteuid() != 0) {
		fputs("skipped a case: it needs root\n", stderr);
		return;
	}

	struct objfiles *files = start(NULL);
	struct file_ref a = fixture_map(fixture_library("a", "aaa")), a_gone = a;
	struct file_ref b = fixture_map(fixture_library("b", "bbb")), b_gone = b;

	CHECK(fixture_shell("rm a b"));
	a_gone.pid = b_gone.pid = INT32_MAX;
	CHECK_EQ(objfile_state(await(files, objfiles_get(files, &a_gone))), OBJFILE_FAILED);
	CHECK_EQ(objfile_state(objfiles_get(files, &a_gone)), OBJFILE_FAILED);
	CHECK(defines(await(files, objfiles_get(files, &a)), "aaa"));

	struct objfile *pending = objfiles_get(files, &b_gone);

	CHECK(objfiles_get(files, &b) == pending && defines(await(files, pending), "bbb"));
	objfiles_stop(files);
}

TEST(objfiles_indexes_the_vdso)
{
	struct objfiles *files = start(NULL);
	const struct index *index = objfile_index(await(files, objfiles_get_vdso(files, NULL)));

	CHECK(index);

	uint64_t at = fixture_offset(index, "__vdso_clock_gettime");

	CHECK_STR(fixture_name(index, at), "clock_gettime");
	CHECK_EQ(fixture_rule(index, at).kind, UNWIND_CFA);
	objfiles_stop(files);
}

TEST(objfiles_drops_only_what_has_long_been_unreferenced)
{
	struct objfiles *files = start(NULL);

	fixture_library("a", "aaa");
	fixture_library("b", "bbb");

	struct objfile *a = load(files, "a"), *b = load(files, "b");
	uint32_t serial = objfile_serial(a);

	objfile_unref(a);
	objfiles_trim(files, NS_PER_SEC);
	objfiles_trim(files, 2 * NS_PER_SEC);
	CHECK_EQ(objfile_serial(a = load(files, "a")), serial);
	objfile_unref(a);
	objfiles_trim(files, 3 * NS_PER_SEC);
	objfiles_trim(files, 1000 * NS_PER_SEC);
	CHECK(objfile_serial(load(files, "a")) > objfile_serial(b) && defines(b, "bbb"));
	objfiles_stop(files);
}

static int count_descriptors(void)
{
	int count = 0;

	for (int fd = 0; fd < 1024; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

TEST(objfiles_takes_a_burst_and_then_holds_nothing_of_the_targets)
{
	CHECK(fixture_shell("mkdir mnt"));

	bool mounted = unshare(CLONE_NEWNS) == 0 &&
		       mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
		       mount("test", fixture_path("mnt"), "tmpfs", 0, NULL) == 0;
	struct objfiles *files = start(fixture_path("cache"));
	struct objfile *loaded[200];
	int descriptors = count_descriptors();

	fixture_library("a", "aaa");
	CHECK(fixture_shell("tee $(seq -f mnt/%%g 0 199) < a > /dev/null"));
	for (size_t i = 0; i < ARRAY_SIZE(loaded); i++) {
		char name[16];

		snprintf(name, sizeof(name), "mnt/%zu", i);

		struct file_ref ref = fixture_map(fixture_path(name));

		fixture_unmap(&ref);
		loaded[i] = objfiles_get(files, &ref);
	}
	for (size_t i = 0; i < ARRAY_SIZE(loaded); i++)
		CHECK(defines(await(files, loaded[i]), "aaa"));
	CHECK_EQ(count_descriptors(), descriptors);
	CHECK(!mounted || umount(fixture_path("mnt")) == 0);
	objfiles_stop(files);
}

/* A FUSE mount whose server never answers: every look-up in it waits. */
static int mount_dead_fuse(const char *path)
{
	int fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);
	char options[96];

	snprintf(options, sizeof(options), "fd=%d,rootmode=40000,user_id=0,group_id=0", fd);
	if (fd >= 0 && mount("dead", path, "fuse", 0, options) < 0)
		cleanup_fd(&fd);
	return fd;
}

TEST(objfiles_is_not_held_up_by_a_dead_file_system)
{
	CHECK(fixture_shell("mkdir mnt"));

	bool private =
		unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
	AUTO(fd) int fuse = private ? mount_dead_fuse(fixture_path("mnt")) : -1;
	struct objfiles *files = NULL;
	struct error err;

	if (fuse < 0) {
		fputs("skipped a case: cannot mount FUSE\n", stderr);
		return;
	}
	fixture_library("a", "aaa");
	CHECK_EQ(objfiles_start(&(struct objfiles_options){ .parse_limit_ms = 2000 }, &files, &err),
		 0);

	struct file_ref ref = { .dev_minor = 9999, .ino = 1, .path = fixture_path("mnt/file") };
	struct objfile *stuck = objfiles_get(files, &ref);

	CHECK(defines(load(files, "a"), "aaa"));
	CHECK_EQ(objfile_state(stuck), OBJFILE_PENDING);
	CHECK_EQ(objfile_state(await(files, stuck)), OBJFILE_FAILED);
	ref.ino++;
	objfile_unref(objfiles_get(files, &ref));
	fixture_tick();

	uint64_t start_ns = clock_mono_ns();

	objfiles_stop(files);
	CHECK(clock_mono_ns() - start_ns < NS_PER_SEC);
}

TEST(objfiles_helper_keeps_no_descriptor_of_ours_and_is_replaced_if_it_dies)
{
	int ends[2];
	char path[64], child[16] = "";

	CHECK_EQ(pipe(ends), 0);

	struct objfiles *files = start(NULL);

	close(ends[1]);
	CHECK_EQ(read(ends[0], child, 1), 0);
	snprintf(path, sizeof(path), "/proc/self/task/%d/children", getpid());

	AUTO(fd) int children = open(path, O_RDONLY | O_CLOEXEC);

	if (children >= 0 && read(children, child, sizeof(child) - 1) > 0) {
		CHECK_EQ(kill((pid_t)strtol(child, NULL, 10), SIGKILL), 0);
		CHECK_EQ(objfile_state(await(files, objfiles_get_vdso(files, NULL))),
			 OBJFILE_READY);
		CHECK_EQ(objfiles_nr_restarts(files), 1);
	} else {
		fputs("skipped a case: the kernel does not list children\n", stderr);
	}
	objfiles_stop(files);
}
