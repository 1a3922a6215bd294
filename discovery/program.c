#include "discovery/program.h"

#include <fcntl.h>
#include <limits.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "base/url.h"
#include "discovery/place.h"
#include "runtimes/detect.h"

/* Pods get several variables for each Service in their namespace. */
#define MAX_ENVIRONMENT_BYTES ((size_t)2 << 20)
#define MAX_TEXT_BYTES 65536
#define MAX_VALUE_BYTES 256
#define EXEC_PAUSE_US 3000

static const char *value_of(const char *variable, const char *prefix)
{
	return text_starts_with(variable, prefix) && variable[strlen(prefix)] ?
		       variable + strlen(prefix) :
		       NULL;
}

/* KEY=VALUE pairs between commas, with the values percent-encoded. */
static void read_attributes(struct program *program, const char *text)
{
	AUTO(free) char *copy = xstrdup(text);

	for (char *rest = copy, *pair; (pair = strsep(&rest, ","));) {
		const char *key = text_trim(strsep(&pair, "="));
		char **field = strcmp(key, "service.name") == 0	   ? &program->service :
			       strcmp(key, "service.version") == 0 ? &program->version :
								     NULL;

		if (!field || *field || !pair || !*(pair = text_trim(pair)))
			continue;
		url_percent_decode(pair);
		*field = xstrndup(pair, MAX_VALUE_BYTES);
	}
}

void program_read_environment(struct program *program, const char *environment, size_t len)
{
	const char *service = NULL, *attributes = NULL;

	for (const char *at = environment; at < environment + len; at += strlen(at) + 1) {
		service = service ?: value_of(at, "OTEL_SERVICE_NAME=");
		attributes = attributes ?: value_of(at, "OTEL_RESOURCE_ATTRIBUTES=");
	}
	if (service)
		program->service = xstrndup(service, MAX_VALUE_BYTES);
	if (attributes)
		read_attributes(program, attributes);
}

/* False if it is empty. */
static bool read_environment(struct program *program, int dir)
{
	AUTO(bytes) struct bytes text = {};
	struct error err;
	int code = file_read(dir, "environ", MAX_ENVIRONMENT_BYTES, &text, &err);

	if (code == 0)
		program_read_environment(program, (char *)text.items, text.len);
	if (text.len)
		explicit_bzero(text.items, text.len);
	return code < 0 || text.len;
}

void program_describe(struct program *program, pid_t pid)
{
	AUTO(free) char *path = xasprintf("/proc/%d", pid);
	AUTO(fd) int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO(bytes) struct bytes cgroups = {}, comm = {};
	char exe[PATH_MAX];
	struct error err;

	if (dir < 0)
		return;
	if (file_read(dir, "cgroup", MAX_TEXT_BYTES, &cgroups, &err) == 0)
		program->cgroup_path = xstrdup(place_best_path((char *)cgroups.items));
	if (file_read(dir, "comm", MAX_TEXT_BYTES, &comm, &err) == 0 && comm.len)
		program->comm = xstrndup((char *)comm.items, comm.len - 1);

	ssize_t len = readlinkat(dir, "exe", exe, sizeof(exe));

	if (len <= 0)
		return;
	program->exe_path = xstrndup(exe, (size_t)len);
	/* Until an exec is over, the environment reads as empty. */
	if (!read_environment(program, dir) && usleep(EXEC_PAUSE_US) == 0)
		read_environment(program, dir);
	program->runtime = runtime_detect(pid, program->exe_path);
}

void program_fini(struct program *program)
{
	free(program->exe_path);
	free(program->comm);
	free(program->cgroup_path);
	free(program->service);
	free(program->version);
	*program = (struct program){};
}
