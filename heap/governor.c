#include "heap/governor.h"

#include "base/clock.h"
#include "base/hash.h"

/* Shares of what the budget allows in ten seconds. */
#define INCOME 0.74
#define BURST 0.12
#define QUANTUM 0.05
/* A busy program loses more to a trap than the loop that measured it: its caches go cold too. */
#define PHASE_SURCHARGE 1.6
#define SAMPLES_PER_PHASE 400
/* A target that has stayed far within its budget for this long gets its in-use figures back. */
#define CALM_NS (60 * NS_PER_SEC)
/* Probing returns and frees too costs three or four times as much. Ask for twice that room. */
#define CALM_FACTOR 8

struct governor_limits governor_limits(double overhead, uint64_t mean_bytes)
{
	double span_ns = 10.0 * NS_PER_SEC;

	return (struct governor_limits){ .slowness = (uint64_t)(16 / (overhead * INCOME)),
					 .credit_ns =
						 (uint64_t)(span_ns * (BURST + QUANTUM) / INCOME),
					 .quantum_ns = (uint64_t)(span_ns * QUANTUM / INCOME),
					 .mean_bytes = mean_bytes,
					 .may_probe_fully = true };
}

void governor_init(struct governor *governor, const struct governor_limits *limits,
		   struct heap_budget *budget, uint64_t paid_until_ns, uint64_t now_ns)
{
	*governor = (struct governor){
		.limits = limits, .budget = budget, .due_ns = now_ns, .random = now_ns
	};
	*budget = (struct heap_budget){ .paid_until_ns = paid_until_ns,
					.mean_bytes = limits->mean_bytes };
}

void governor_charge(struct governor *governor, uint64_t cost_ns, uint64_t now_ns)
{
	struct heap_budget *budget = governor->budget;

	budget->paid_until_ns =
		MAX(budget->paid_until_ns, now_ns) + cost_ns * budget->slowness / 16;
	budget->spent |= budget->paid_until_ns > now_ns + budget->credit_ns;
}

/* A phase is a small part of the time, so it samples densely enough to stand for the rest. */
static void choose_mean(struct governor *governor)
{
	const struct heap_budget *budget = governor->budget;
	uint64_t bytes = budget->bytes - governor->start_bytes,
		 calls = budget->calls - governor->start_calls;
	uint64_t samples = MIN(SAMPLES_PER_PHASE, calls / 16 + 1);

	governor->budget->mean_bytes = MIN(MAX(bytes / samples, 1), governor->limits->mean_bytes);
}

void governor_pause(struct governor *governor, uint64_t now_ns)
{
	const struct governor_limits *limits = governor->limits;
	uint64_t paid_until_ns = governor->budget->paid_until_ns;
	uint64_t room_ns =
		paid_until_ns - MIN(paid_until_ns, limits->credit_ns - limits->quantum_ns);

	if (governor->mode == ATTACH_NONE)
		return;
	choose_mean(governor);
	governor->random = hash_u64(governor->random + 1);
	/* A random wait, so that no rhythm of the target's can hide from the phases. */
	governor->due_ns = MAX(now_ns, room_ns - MIN(room_ns, limits->quantum_ns / 4)) +
			   governor->random % (limits->quantum_ns / 2);
	/* A full phase has left a quantum unspent, since it has too few samples to stand for a
	 * pause. */
	if (governor->mode == ATTACH_FULL)
		governor->due_ns = now_ns;
	governor->mode = ATTACH_NONE;
}

static bool is_calm(const struct governor *governor)
{
	uint64_t cost_ns = governor->budget->cost_ns - governor->start_cost_ns;

	return cost_ns * CALM_FACTOR * governor->limits->slowness / 16 < CALM_NS;
}

bool governor_resume(struct governor *governor, uint32_t phase, uint64_t now_ns)
{
	const struct governor_limits *limits = governor->limits;
	struct heap_budget *budget = governor->budget;
	bool is_first = !budget->phase, was_paused = governor->mode == ATTACH_NONE;
	bool fully = limits->may_probe_fully && (is_first || (!was_paused && is_calm(governor)));

	/* What was spent while the probes were being removed must be paid off too. */
	if (was_paused &&
	    budget->paid_until_ns > now_ns + limits->credit_ns - limits->quantum_ns / 2) {
		governor->due_ns = budget->paid_until_ns - (limits->credit_ns - limits->quantum_ns);
		return false;
	}
	governor->start_cost_ns = budget->cost_ns;
	governor->start_bytes = budget->bytes;
	governor->start_calls = budget->calls;
	governor->due_ns = fully ? UINT64_MAX : now_ns + CALM_NS;
	if (!was_paused && !fully)
		return false;
	governor->mode = fully ? ATTACH_FULL : ATTACH_ENTRIES;
	budget->phase = phase;
	budget->slowness =
		(uint32_t)MIN((double)limits->slowness * (fully ? 1 : PHASE_SURCHARGE), UINT32_MAX);
	budget->credit_ns = limits->credit_ns - (fully ? limits->quantum_ns : 0);
	__atomic_store_n(&budget->spent, 0, __ATOMIC_RELEASE);
	return true;
}
