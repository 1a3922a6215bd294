#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "objfile/files/vma.h"
#include "tests/unit/elf_fixture.h"

static bool skips_without_root(void)
{
	if (geteuid() != 0)
		fputs("skipped a case: it needs root\n", stderr);
	return geteuid() != 0;
}

static struct file_ref map_text(const char *name, const char *text)
{
	CHECK(fixture_shell("printf %s > %s", text, name));
	return fixture_map(fixture_path(name));
}

static void check_opens(const struct file_ref *ref, const char *text)
{
	struct error err = { 0 };
	AUTO(fd) int fd = file_ref_open(ref, &err);
	char got[16] = "";

	CHECK_STR(err.text, "");
	CHECK(read(fd, got, sizeof(got) - 1) > 0);
	CHECK_STR(got, text);
}

TEST(file_ref_opens_a_replaced_file_even_if_its_mapping_was_split)
{
	if (skips_without_root())
		return;

	struct file_ref ref = map_text("file", "old");

	fixture_tick();
	CHECK(fixture_shell("printf new > next && mv next file"));
	check_opens(&ref, "old");
	CHECK_EQ(mprotect((void *)ref.start, 1, PROT_NONE), 0);
	check_opens(&ref, "old");
}

static void *sleep_for_ever(void *unused)
{
	for (;;)
		pause();
	return NULL;
}

TEST(file_ref_goes_through_a_live_thread)
{
	if (skips_without_root())
		return;

	struct file_ref ref = map_text("file", "old");
	pthread_t thread;

	ref.pid = fork();
	if (ref.pid == 0) {
		alarm(20);
		pthread_create(&thread, NULL, sleep_for_ever, NULL);
		syscall(SYS_exit, 0);
	}
	CHECK(fixture_shell("rm file; until grep -q zombie /proc/%d/status; do sleep 0.01; done",
			    ref.pid));
	check_opens(&ref, "old");
	kill(ref.pid, SIGKILL);
	waitpid(ref.pid, NULL, 0);
}

TEST(file_ref_by_path_takes_only_the_same_unchanged_file)
{
	struct file_ref ref = map_text("file", "old");
	struct error err;

	ref.pid = 0;
	check_opens(&ref, "old");
	fixture_tick();
	CHECK(fixture_shell("printf new > file && touch -d 2001-01-01 file"));
	CHECK_EQ(file_ref_open(&ref, &err), -ESTALE);
	CHECK_CONTAINS(err.text, "has changed");
	CHECK(fixture_shell("rm file && printf new > file"));
	CHECK_EQ(file_ref_open(&ref, &err), -ENOENT);
	CHECK(fixture_shell("rm file && mkfifo file"));
	CHECK_EQ(file_ref_open(&ref, &err), -ENOENT);
}

TEST(file_ref_resolves_a_path_inside_an_ancestors_root_and_follows_no_link)
{
	if (skips_without_root())
		return;
	CHECK(fixture_shell("mkdir jail && ln -s /file jail/link"));

	struct file_ref ref = map_text("jail/file", "jailed");
	const char *jail = fixture_path("jail");
	pid_t pid = fork();
	int status;

	if (pid == 0)
		_exit(chroot(jail) < 0 || raise(SIGSTOP));
	CHECK(waitpid(pid, &status, WUNTRACED) == pid && WIFSTOPPED(status));
	ref.pid = 0;
	ref.ancestors[1] = pid;
	ref.path = "/../file";
	check_opens(&ref, "jailed");
	ref.path = "/link";
	CHECK_EQ(file_ref_open(&ref, &(struct error){}), -ENOENT);
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
}

TEST(file_ref_matches_a_file_on_overlayfs_as_proc_and_perf_name_it)
{
	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
	    !fixture_shell(
		    "mkdir a b top && mount -t tmpfs a a && mount -t tmpfs b b && "
		    "printf layered > a/file && mount -t overlay -o lowerdir=a:b,xino=off o top")) {
		fputs("skipped a case: cannot mount overlayfs\n", stderr);
		return;
	}

	struct file_ref ref = fixture_map(fixture_path("top/file"));
	AUTO(fd) int fd = open(ref.path, O_RDONLY | O_CLOEXEC);
	struct vma vma;

	ref.pid = 0;
	check_opens(&ref, "layered");
	CHECK(vma_probe_perf(fd, &vma));
	ref.dev_major = vma.dev_major;
	ref.dev_minor = vma.dev_minor;
	ref.ino = vma.ino;
	check_opens(&ref, "layered");
}
