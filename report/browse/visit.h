/* What an address of `smolder serve` asks for, and the store's trends over that time. */
#pragma once

#include "report/browse/browse.h"
#include "report/stacks.h"
#include "report/trends.h"

enum visit_tab {
	TAB_GRAPH,
	TAB_COMPARE,
	TAB_CHANGES,
	TAB_INCIDENTS,
	NR_TABS,
};

struct visit_tab_info {
	const char *path, *title;
};

extern const struct visit_tab_info visit_tabs[NR_TABS];

struct time_range {
	uint64_t since_ns, until_ns;
};

/* The part of a visit that its address holds. */
struct visit_address {
	enum visit_tab tab;
	const char *service; /* NULL for all */
	enum digest_measure measure;
	/*
	 * By enum side. Only a comparison has BEFORE. An until_ns of 0 stands for the usual range.
	 */
	struct time_range ranges[NR_SIDES];
	bool is_exact; /* read every window, however long that takes */
	bool with_idle;
};

struct visit {
	const char *state_dir;
	struct visit_address address;
	struct trends trends; /* of every service, over both ranges */
	char *notice;	      /* to show above the page, or NULL */
};

/* Borrows @request's strings. -EINVAL for a bad address, and -ENOENT for a range with no data. */
MUST_CHECK int visit_init(struct visit *visit, enum visit_tab tab,
			  const struct browse_request *request, struct error *err);
void visit_fini(struct visit *visit);
/* Whether @trend is of the chosen service and measure. */
bool visit_shows(const struct visit *visit, const struct trend *trend);
/* Appends the address, fit for an attribute's value. */
void visit_put_address(const struct visit_address *address, struct bytes *out);

static inline void cleanup_visit(struct visit *visit)
{
	visit_fini(visit);
}
