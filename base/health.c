#include "base/health.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct health *broken; /* in the order that they failed, so a cause precedes its effects */

/* The link that points to @health, or the list's last link. */
static struct health **link_to(const struct health *health)
{
	struct health **link = &broken;

	while (*link && *link != health)
		link = &(*link)->next_broken;
	return link;
}

void health_fail(struct health *health, const char *fmt, ...)
{
	char reason[sizeof(health->reason)];
	va_list args;

	va_start(args, fmt);
	vsnprintf(reason, sizeof(reason), fmt, args);
	va_end(args);

	pthread_mutex_lock(&lock);
	struct health **link = link_to(health);
	bool is_news = !*link;

	*link = health;
	snprintf(health->reason, sizeof(health->reason), "%s", reason);
	pthread_mutex_unlock(&lock);
	if (is_news)
		log_error("%s is broken: %s", health->part, reason);
}

void health_recover(struct health *health)
{
	pthread_mutex_lock(&lock);
	struct health **link = link_to(health);
	bool is_news = *link;

	*link = health->next_broken;
	health->next_broken = NULL;
	pthread_mutex_unlock(&lock);
	if (is_news)
		log_info("%s works again", health->part);
}

bool health_check(char *out, size_t size)
{
	char line[sizeof(broken->reason) + 128] = "";

	pthread_mutex_lock(&lock);
	if (broken)
		snprintf(line, sizeof(line), "%s is broken: %s", broken->part, broken->reason);
	pthread_mutex_unlock(&lock);
	text_escape(out, size, line);
	return !*line;
}
