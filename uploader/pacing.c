#include "uploader/pacing.h"

#include "base/hash.h"

#define FIRST_BACKOFF_NS (500 * NS_PER_MS)
/* With fewer, a request or two that hang would hold up the rest. */
#define MIN_ALLOWED 4

void pacing_init(struct pacing *pacing, size_t max_active, uint64_t seed)
{
	*pacing =
		(struct pacing){ .max_active = max_active, .allowed = max_active, .random = seed };
}

struct pacing_record pacing_new_record(const struct pacing *pacing)
{
	return (struct pacing_record){ .seen = pacing->tally };
}

static uint64_t random_up_to(struct pacing *pacing, uint64_t most)
{
	return hash_u64(++pacing->random) % (most + 1);
}

/* Between half and all of a doubling delay, so that hosts which failed together spread out. */
static uint64_t backoff_ns(struct pacing *pacing, unsigned int earlier_failures)
{
	uint64_t most_ns =
		MIN(FIRST_BACKOFF_NS << MIN(earlier_failures, 16), PACING_MAX_BACKOFF_NS);

	return most_ns - random_up_to(pacing, most_ns / 2);
}

uint64_t pacing_next_start_ns(const struct pacing *pacing, size_t nr_active, bool fresh)
{
	/* A probe does not wait for earlier ones, which may hang. */
	size_t room = pacing_is_paused(pacing) ? pacing->max_active : pacing->allowed;

	if (nr_active >= (fresh ? room : room - room / 4))
		return UINT64_MAX;
	return MAX(pacing->held_until_ns, pacing->next_probe_ns);
}

static void plan_probe(struct pacing *pacing, uint64_t now_ns)
{
	pacing->next_probe_ns = now_ns + backoff_ns(pacing, pacing->nr_probes++);
}

void pacing_started(struct pacing *pacing, uint64_t now_ns)
{
	if (pacing_is_paused(pacing))
		plan_probe(pacing, now_ns);
}

void pacing_answered(struct pacing *pacing, bool accepted)
{
	pacing->tally.accepted += accepted;
	pacing->nr_probes = 0;
	pacing->nr_failed_in_a_row = 0;
	pacing->next_probe_ns = 0;
	pacing->allowed = MIN(pacing->allowed + 1, pacing->max_active);
}

static bool most_others_pass(const struct pacing *pacing, const struct pacing_record *record)
{
	uint64_t accepted = pacing->tally.accepted - record->seen.accepted;

	return accepted && accepted >= pacing->tally.failed - record->seen.failed;
}

static void hold(struct pacing *pacing, uint64_t until_ns)
{
	pacing->held_until_ns = MAX(pacing->held_until_ns, until_ns);
}

bool pacing_failed(struct pacing *pacing, struct pacing_record *record, enum pacing_failure failure,
		   uint64_t retry_after_ns, uint64_t now_ns)
{
	bool is_first = !record->failures;
	bool is_strike = failure != PACING_MISDIRECTED && most_others_pass(pacing, record);
	bool others_pass = record->strikes || pacing->tally.accepted > record->seen.accepted;

	pacing->tally.failed += is_first;
	pacing->nr_failed_in_a_row += is_first;
	if (is_strike) {
		record->strikes++;
		record->seen = pacing->tally;
	}
	record->next_try_ns = now_ns + backoff_ns(pacing, record->failures++);

	bool slows_all = failure == PACING_THROTTLED && (is_first || !record->strikes);
	bool is_outage = !others_pass || pacing->nr_failed_in_a_row >= PACING_OUTAGE_FAILURES;

	if (!pacing_is_paused(pacing) && (slows_all || is_outage)) {
		if (slows_all)
			pacing->allowed =
				MIN(pacing->allowed, MAX(pacing->allowed / 2, MIN_ALLOWED));
		plan_probe(pacing, now_ns);
	}
	if (retry_after_ns) {
		/* A whole fleet may have been told the same time. */
		retry_after_ns = MIN(retry_after_ns, PACING_MAX_RETRY_AFTER_NS);
		hold(pacing, now_ns + retry_after_ns + random_up_to(pacing, retry_after_ns / 4));
		return true;
	}
	if (slows_all)
		hold(pacing, pacing->next_probe_ns);
	return !is_strike || failure == PACING_UNAVAILABLE || record->strikes < PACING_MAX_STRIKES;
}
