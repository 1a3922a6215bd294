#include "discovery/container.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "discovery/json.h"
#include "objfile/files/fd_path.h"

#define MAX_FILE_BYTES ((size_t)2 << 20)

struct search {
	struct container *container;
	const struct place *place;
	int root_fd;
};

/* Some of these files are in a user's home, and could be anything. */
static bool read_regular(const struct search *search, const char *path, struct bytes *out)
{
	AUTO(fd)
	int found = file_locate(search->root_fd, path, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
	struct stat st;

	if (found < 0 || fstat(found, &st) < 0 || !S_ISREG(st.st_mode) || !st.st_size)
		return false;

	struct fd_path again = fd_path(found);
	struct error err;

	return file_read(AT_FDCWD, again.text, MAX_FILE_BYTES, out, &err) == 0;
}

static PRINTF_LIKE(2, 3) json_t *load(const struct search *search, const char *fmt, ...)
{
	AUTO(bytes) struct bytes text = {};
	char path[1024];
	va_list args;

	va_start(args, fmt);
	vsnprintf(path, sizeof(path), fmt, args);
	va_end(args);
	return read_regular(search, path, &text) ?
		       json_loadb((char *)text.items, text.len, 0, NULL) :
		       NULL;
}

static void keep_first(char **field, const char *text)
{
	if (!*field)
		*field = json_keep(text);
}

static void take_annotations(struct container *container, const json_t *annotations)
{
	const struct {
		char **field;
		const char *key;
	} rows[] = {
		{ &container->name, "io.kubernetes.cri.container-name" },
		{ &container->name, "io.kubernetes.container.name" },
		{ &container->name, "nerdctl/name" },
		{ &container->name, "com.amazonaws.ecs.container-name" },
		{ &container->image, "io.kubernetes.cri.image-name" },
		{ &container->image, "io.kubernetes.cri-o.ImageName" },
		{ &container->namespace, "io.kubernetes.cri.sandbox-namespace" },
		{ &container->namespace, "io.kubernetes.pod.namespace" },
		{ &container->pod, "io.kubernetes.cri.sandbox-name" },
		{ &container->pod, "io.kubernetes.pod.name" },
		{ &container->workload, "com.docker.compose.service" },
		{ &container->workload, "com.docker.swarm.service.name" },
		{ &container->workload, "com.amazonaws.ecs.task-definition-family" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		keep_first(rows[i].field, json_text_of(annotations, rows[i].key));
}

static bool ask_docker(const struct search *search)
{
	AUTO(json) json_t *settings = load(search, "etc/docker/daemon.json");
	AUTO(json)
	json_t *config = load(search, "%s/containers/%s/config.v2.json",
			      json_text_of(settings, "data-root") ?: "var/lib/docker",
			      search->place->container_id);
	const char *name = json_text_of(config, "Name");

	take_annotations(search->container, json_at(config, "Config.Labels"));
	keep_first(&search->container->name, name ? text_basename(name) : NULL);
	keep_first(&search->container->image, json_text_at(config, "Config.Image"));
	return config;
}

/* containerd and CRI-O keep the bundle that they gave to the OCI runtime. */
static bool ask_bundles(const struct search *search)
{
	static const char *const patterns[][2] = {
		{ "run/containerd/io.containerd.runtime.v2.task/k8s.io", "" },
		{ "run/containerd/io.containerd.runtime.v2.task/default", "" },
		{ "run/k3s/containerd/io.containerd.runtime.v2.task/k8s.io", "" },
		{ "run/containers/storage/overlay-containers", "userdata/" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
		AUTO(json)
		json_t *config = load(search, "%s/%s/%sconfig.json", patterns[i][0],
				      search->place->container_id, patterns[i][1]);

		take_annotations(search->container, json_object_get(config, "annotations"));
	}
	return search->container->name || search->container->pod;
}

static char *podman_storage(const struct search *search)
{
	AUTO(bytes) struct bytes users = {};
	struct passwd user, *found;
	char strings[1024];

	if (!search->place->uid || !read_regular(search, "etc/passwd", &users))
		return xstrdup("var/lib/containers/storage");

	AUTO(file) FILE *file = fmemopen(users.items, users.len, "r");

	while (file && fgetpwent_r(file, &user, strings, sizeof(strings), &found) == 0)
		if (user.pw_uid == search->place->uid)
			return xasprintf("%s/.local/share/containers/storage", user.pw_dir);
	return NULL;
}

static void ask_podman(const struct search *search, const char *storage, const char *list_name)
{
	AUTO(json) json_t *list = load(search, "%s/overlay-containers/%s", storage, list_name);

	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *entry = json_array_get(list, i);

		if (strcmp(json_text_of(entry, "id") ?: "", search->place->container_id) != 0)
			continue;

		AUTO(json)
		json_t *more = json_loads(json_text_of(entry, "metadata") ?: "", 0, NULL);

		keep_first(&search->container->name,
			   json_text(json_array_get(json_object_get(entry, "names"), 0)));
		keep_first(&search->container->image, json_text_of(more, "image-name"));
	}
}

void container_describe(struct container *container, const char *root, const struct place *place)
{
	AUTO(fd) int root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	const struct search search = { container, place, root_fd };

	if (root_fd < 0 || ask_bundles(&search) || ask_docker(&search))
		return;

	AUTO(free) char *storage = podman_storage(&search);

	if (storage)
		ask_podman(&search, storage, "containers.json");
	if (storage && !container->name)
		ask_podman(&search, storage, "volatile-containers.json");
}

void container_fini(struct container *container)
{
	free(container->name);
	free(container->image);
	free(container->workload);
	free(container->namespace);
	free(container->pod);
	*container = (struct container){};
}
