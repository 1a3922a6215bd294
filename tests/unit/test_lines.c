/* The second stage of indexing, as objfiles.h gives it. */
#include <fcntl.h>
#include <poll.h>

#include "objfile/objfiles.h"
#include "tests/unit/elf_fixture.h"

#define LIBRARY "cc -g -O1 -shared -fPIC -Wl,--build-id=0xabcdef -x c"

static const char source[] = "int visible(int n)\n"
			     "{ return n + 1; }\n";

/* Too large for its lines to come with its names. */
static void build_large(const char *name, const char *text)
{
	fixture_build(name, LIBRARY, text);
	CHECK(fixture_shell("truncate -s 1M %s", name));
}

static struct objfiles *start(void)
{
	struct objfiles_options options = { .cache_dir = fixture_path("cache"),
					    .debug_dirs = fixture_path("debug"),
					    .recheck_ms = 1 };
	struct objfiles *files = NULL;
	struct error err;

	CHECK_EQ(objfiles_start(&options, &files, &err), 0);
	return files;
}

static void settle(struct objfiles *files)
{
	while (objfiles_pending(files) || objfiles_lines_pending(files)) {
		CHECK_EQ(poll(&(struct pollfd){ objfiles_fd(files), POLLIN }, 1, 60000), 1);
		objfiles_collect(files);
	}
}

static struct objfile *load(struct objfiles *files, const char *name)
{
	struct file_ref ref = fixture_map(fixture_path(name));
	struct objfile *file = objfiles_get(files, &ref);

	settle(files);
	CHECK_EQ(objfile_state(file), OBJFILE_READY);
	return file;
}

static uint32_t line_of(const struct objfile *file)
{
	const struct index *index = objfile_index(file);
	struct index_frame frame;

	CHECK_EQ(index_frames(index, fixture_offset(index, "visible"), &frame, 1), 1);
	CHECK_STR(frame.name, "visible");
	return frame.line;
}

static uint32_t line_once_wanted(struct objfiles *files, struct objfile *file)
{
	fixture_tick();
	objfiles_want_lines(files, file);
	settle(files);
	return line_of(file);
}

TEST(lines_of_a_small_file_come_with_its_names)
{
	struct objfiles *files = start();

	fixture_build("lib", LIBRARY, source);

	struct objfile *file = load(files, "lib");

	CHECK_EQ(line_of(file), 2);
	objfiles_want_lines(files, file);
	CHECK_EQ(objfiles_lines_pending(files), 0);
	objfiles_stop(files);
}

TEST(lines_are_read_when_wanted_and_come_at_once_from_a_warm_cache)
{
	struct objfiles *files = start();

	build_large("lib", source);

	struct objfile *file = load(files, "lib");
	const struct index *index = objfile_index(file);
	uint32_t serial = objfile_serial(file);

	CHECK(!index_has_lines(index) && line_of(file) == 0);
	CHECK_EQ(line_once_wanted(files, file), 2);
	CHECK(objfile_index(file) == index && objfile_serial(file) == serial);
	objfiles_stop(files);
	files = start();
	CHECK_EQ(line_of(load(files, "lib")), 2);
	objfiles_stop(files);
}

TEST(lines_arrive_for_a_file_in_use_once_its_debug_file_is_installed)
{
	struct objfiles *files = start();

	fixture_build("full", LIBRARY, source);
	CHECK(fixture_shell("strip -o lib full && mkdir -p debug/.build-id/ab"));

	struct objfile *file = load(files, "lib");

	CHECK_EQ(line_once_wanted(files, file), 0);
	CHECK(fixture_shell("objcopy --only-keep-debug full debug/.build-id/ab/cdef.debug"));
	CHECK_EQ(line_once_wanted(files, file), 2);
	objfiles_stop(files);
}

TEST(lines_of_a_file_that_was_overwritten_are_not_taken_from_its_successor)
{
	struct objfiles *files = start();

	build_large("lib", source);
	build_large("next", "\n\n\nint visible(int n) { return n + 1; }");

	struct objfile *file = load(files, "lib");

	CHECK(fixture_shell("cat next > lib"));
	CHECK_EQ(line_once_wanted(files, file), 0);
	objfiles_stop(files);
}

TEST(lines_of_discarded_functions_do_not_land_on_real_code)
{
	struct objfiles *files = start();

	/* The linker leaves the rows of `dropped` at addresses 0 to 20,000. */
	fixture_build("lib", LIBRARY " -ffunction-sections -Wl,--gc-sections,-z,noseparate-code",
		      "__attribute__((visibility(\"hidden\"))) void dropped(void)\n"
		      "{ __asm__(\".skip 20000\"); }\n"
		      "int visible(int n) { return n + 1; }\n");
	CHECK_EQ(line_once_wanted(files, load(files, "lib")), 3);
	objfiles_stop(files);
}

TEST(lines_that_inflate_beyond_reason_are_refused_once)
{
	struct objfiles *files = start();
	int saved = dup(STDERR_FILENO), log = creat(fixture_path("log"), 0600);

	fixture_build("full", LIBRARY, source);
	CHECK(fixture_shell("truncate -s 20M zeroes && "
			    "objcopy --update-section .debug_str=zeroes full && "
			    "objcopy --compress-debug-sections=zlib full lib"));

	struct objfile *file = load(files, "lib");

	dup2(log, STDERR_FILENO);

	uint32_t line = line_once_wanted(files, file);

	dup2(saved, STDERR_FILENO);
	CHECK_EQ(line, 0);
	CHECK(fixture_shell("grep -q 'lib: the DWARF inflates to more than' log"));
	fixture_tick();
	objfiles_want_lines(files, file);
	CHECK_EQ(objfiles_lines_pending(files), 0);
	objfiles_stop(files);
}
