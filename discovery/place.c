#include "discovery/place.h"

#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#define HEX "0123456789abcdef"
#define DIGITS "0123456789"
#define STATIC_POD_HASH_LEN 32

static bool find_container(const char *name, struct place *place)
{
	bool found = false;

	if (strstr(name, "conmon-"))
		return false;
	for (const char *at = name; *at; at += strcspn(at, HEX)) {
		size_t len = strspn(at, HEX);

		if (len == CONTAINER_ID_LEN)
			memcpy(place->container_id, at, len);
		found |= len == CONTAINER_ID_LEN;
		at += len;
	}
	return found;
}

static void find_pod(const char *name, struct place *place)
{
	for (const char *at = name; (at = strstr(at, "pod")); at++) {
		size_t len = strspn(at + 3, HEX "-_");

		if ((at != name && at[-1] != '-') ||
		    (len != POD_UID_LEN && len != STATIC_POD_HASH_LEN))
			continue;
		memset(place->pod_uid, 0, sizeof(place->pod_uid));
		/* A dash would mean a parent to systemd, so its driver writes '_'. */
		for (size_t i = 0; i < len; i++)
			place->pod_uid[i] = at[3 + i] == '_' ? '-' : at[3 + i];
	}
}

/* The innermost counts, since users and containers have service managers of their own. */
static void find_unit(const char *name, struct place *place)
{
	if (text_starts_with(name, "user-") && text_ends_with(name, ".slice"))
		place->uid = (uint32_t)strtoul(name + strlen("user-"), NULL, 10);
	if (text_ends_with(name, ".service") || text_ends_with(name, ".scope"))
		snprintf(place->unit, sizeof(place->unit), "%s", name);
}

struct place place_of_path(const char *path)
{
	AUTO(free) char *copy = xstrdup(path);
	struct place place = {};

	if (text_ends_with(copy, " (deleted)"))
		*strrchr(copy, ' ') = '\0';
	for (char *rest = copy, *name; (name = strsep(&rest, "/"));) {
		find_pod(name, &place);
		find_unit(name, &place);
		if (find_container(name, &place))
			*place.unit = '\0';
	}
	return place;
}

const char *place_best_path(char *text)
{
	const char *best = "/";
	int best_score = -1;

	for (char *line; (line = strsep(&text, "\n"));) {
		strsep(&line, ":");
		strsep(&line, ":");
		if (!line)
			continue;

		struct place place = place_of_path(line);
		int score = 8 * !!*place.container_id + 4 * !!*place.pod_uid +
			    (!*place.unit			   ? 0 :
			     text_starts_with(place.unit, "user@") ? 2 :
								     3) +
			    (!*place.unit && strcmp(line, "/") != 0);

		if (score >= best_score) {
			best = line;
			best_score = score;
		}
	}
	return best;
}

bool place_is_known(const struct place *place)
{
	return *place->unit || *place->container_id || *place->pod_uid;
}

/* As in session-12, session-c1, run-r3f2a and run-u7. */
static bool is_serial(const char *word)
{
	word += *word && strchr("rupi", *word);
	return !word[strspn(word, HEX)] && strpbrk(word, DIGITS);
}

/* A service for each connection is named N-ADDRESSES, or N-PID-UID on a local socket. */
static bool is_of_connection(const char *instance)
{
	const char *rest = instance + strspn(instance, DIGITS);

	return rest > instance && *rest == '-' &&
	       (strchr(rest, ':') || (!rest[strspn(rest, DIGITS "-_")] && strchr(rest + 1, '-')));
}

char *place_stable_unit(const struct place *place)
{
	AUTO(free) char *stem = xstrdup(place->unit);
	const char *type = strrchr(place->unit, '.') ?: "";
	char *instance = strchr(stem, '@');

	stem[strlen(stem) - strlen(type)] = '\0';
	if (instance && is_of_connection(instance + 1))
		instance[1] = '\0';
	if (strcmp(type, ".scope") == 0 || text_starts_with(stem, "run-"))
		for (char *dash;
		     (dash = strrchr(stem, '-')) && dash != stem && is_serial(dash + 1);)
			*dash = '\0';
	return xasprintf("%s%s", stem, type);
}

char *place_service(const struct place *place)
{
	AUTO(free) char *unit = place_stable_unit(place);

	if (!text_ends_with(unit, ".service") || text_starts_with(unit, "user@") ||
	    strcmp(unit, "run.service") == 0)
		return NULL;
	*strrchr(unit, '.') = '\0';
	unit[strcspn(unit, "@")] = '\0';
	return TAKE(unit);
}
