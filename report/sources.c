#include "report/sources.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "objfile/files/fd_path.h"

#define MAX_FILE_BYTES ((size_t)32 << 20)
#define MAX_LINE_BYTES 300
#define TAB "    "

static bool has_source_name(const char *path)
{
	static const char *const known[] = { "c",     "cc",   "cpp", "cxx",   "c++", "h",   "hh",
					     "hpp",   "hxx",  "inc", "inl",   "ipp", "tcc", "m",
					     "mm",    "s",    "asm", "y",     "l",   "go",  "rs",
					     "swift", "zig",  "py",  "pyx",   "js",  "mjs", "cjs",
					     "ts",    "java", "kt",  "scala", "cs",  "rb",  "php",
					     "pl",    "lua",  "d",   "f90" };
	const char *dot = strrchr(text_basename(path), '.');

	for (size_t i = 0; dot && i < ARRAY_SIZE(known); i++)
		if (strcasecmp(dot + 1, known[i]) == 0)
			return true;
	return false;
}

/* Takes @located, an O_PATH descriptor or -1. A link is judged by the name that it leads to. */
static bool read_source(struct sources *sources, int located, struct bytes *text)
{
	AUTO(fd) int path_fd = located;
	char real[PATH_MAX] = "", start[2];
	struct stat st;

	if (path_fd < 0 || fstat(path_fd, &st) < 0 || !S_ISREG(st.st_mode) || !st.st_size ||
	    readlink(fd_path(path_fd).text, real, sizeof(real) - 1) < 0 ||
	    text_starts_with(real, "/sys/") || text_starts_with(real, "/proc/"))
		return false;

	AUTO(fd) int fd = open(fd_path(path_fd).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd < 0 || (!has_source_name(real) &&
		       (pread(fd, start, 2, 0) != 2 || memcmp(start, "#!", 2) != 0)))
		return false;
	if (file_read_fd(fd, MAX_FILE_BYTES, text) < 0) {
		vec_fini(text);
		return false;
	}
	sources->has_newer |=
		sources->profile_end_ns && timespec_to_ns(st.st_mtim) > sources->profile_end_ns;
	return true;
}

/* Tries ever shorter tails of @path. None can lead out of @dir. */
static bool read_below(struct sources *sources, const char *dir, const char *path,
		       struct bytes *text)
{
	AUTO(fd) int dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);

	for (const char *tail = path; dir_fd >= 0 && tail; tail = strchr(tail, '/')) {
		tail += strspn(tail, "/");
		if (read_source(sources, file_locate(dir_fd, tail, RESOLVE_BENEATH), text))
			return true;
	}
	return false;
}

static void load(struct sources *sources, const char *path, struct source_file *file)
{
	AUTO(free) char *dirs = xstrdup(sources->dirs ?: ".");
	bool is_read =
		!sources->dirs && read_source(sources, open(path, O_PATH | O_CLOEXEC), &file->text);

	for (char *rest = dirs, *dir; !is_read && (dir = strsep(&rest, ":"));)
		is_read = read_below(sources, dir, path, &file->text);
	for (size_t at = 0; at < file->text.len; at++)
		if (!at || file->text.items[at - 1] == '\n')
			vec_push(&file->starts, at);
}

static bool is_word_char(char c)
{
	return isalnum((unsigned char)c) || c == '_' || (c & 0x80);
}

/*
 * Looks for the words of the function's name, since compilers add some of their own. It need not be
 * the last: Go calls a closure "main.serve.func1". Python's "<module>" and its like have none.
 */
static bool mentions(const struct source_file *file, const char *function)
{
	if (*function == '<' && text_ends_with(function, ">"))
		return true;
	for (const char *at = function, *end; *at; at = end + !!*end) {
		for (end = at; is_word_char(*end);)
			end++;
		if (end > at && memmem(file->text.items, file->text.len, at, (size_t)(end - at)))
			return true;
	}
	return false;
}

char *sources_line(struct sources *sources, const struct frame_line *line, const char *function)
{
	if (!line->number || !*line->source || strlen(line->source) >= PATH_MAX)
		return NULL;

	uint32_t id = interner_add_str(&sources->paths, line->source);

	if (id == sources->files.len) {
		vec_push(&sources->files, (struct source_file){});
		load(sources, line->source, &sources->files.items[id]);
	}

	const struct source_file *file = &sources->files.items[id];
	AUTO(bytes) struct bytes shown = {};

	if (!file->text.items || line->number > file->starts.len || !mentions(file, function))
		return NULL;
	vec_reserve(&shown, 1);
	for (const uint8_t *at = file->text.items + file->starts.items[line->number - 1];
	     *at && *at != '\n' && *at != '\r' && shown.len < MAX_LINE_BYTES; at++)
		vec_append(&shown, *at == '\t' ? (const uint8_t *)TAB : at,
			   *at == '\t' ? strlen(TAB) : 1);
	return utf8_repair((const char *)shown.items, shown.len);
}

void sources_fini(struct sources *sources)
{
	vec_for_each(file, &sources->files) {
		vec_fini(&file->text);
		vec_fini(&file->starts);
	}
	vec_fini(&sources->files);
	interner_fini(&sources->paths);
}
