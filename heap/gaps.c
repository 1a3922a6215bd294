#include "heap/gaps.h"

#include "base/clock.h"

#define LONG_PHASE_NS (300 * NS_PER_MS)
#define MEMORY 0.95 /* the weight that earlier phases keep at each new one */
/* The cost of a trap is not known to better than this share. */
#define LEAST_NET_SHARE 0.03
#define SATURATED 0.9 /* of one CPU */

static void phase_fini(struct gaps_phase *phase)
{
	vec_for_each(row, &phase->rows)
		trace_unref(row->trace);
	vec_fini(&phase->rows);
}

void gaps_fini(struct gaps *gaps)
{
	vec_for_each(phase, &gaps->phases)
		phase_fini(phase);
	vec_fini(&gaps->phases);
}

static struct gaps_phase *open_phase(struct gaps *gaps)
{
	struct gaps_phase *last =
		gaps->phases.len ? &gaps->phases.items[gaps->phases.len - 1] : NULL;

	return last && !last->over ? last : NULL;
}

void gaps_update(struct gaps *gaps, struct gaps_reading reading)
{
	struct gaps_phase *phase = open_phase(gaps);

	if (phase)
		phase->latest = reading;
}

void gaps_begin(struct gaps *gaps, uint32_t id, struct gaps_reading reading)
{
	struct gaps_phase *before = open_phase(gaps);

	gaps_update(gaps, reading);
	if (before)
		before->over = true;
	if (id)
		vec_push(&gaps->phases, (struct gaps_phase){ .id = id,
							     .start = reading,
							     .probed = reading,
							     .latest = reading });
}

void gaps_probes_are_on(struct gaps *gaps, struct gaps_reading reading)
{
	struct gaps_phase *phase = open_phase(gaps);

	if (phase && !phase->paused)
		phase->probed = reading;
}

static struct gaps_work between(struct gaps_reading from, struct gaps_reading to)
{
	return (struct gaps_work){ (double)(to.cpu_ns - from.cpu_ns),
				   (double)(to.cost_ns - from.cost_ns),
				   (double)(to.calls - from.calls),
				   (double)(to.wall_ns - from.wall_ns) };
}

static bool is_long(const struct gaps_work *work)
{
	return work->wall_ns > LONG_PHASE_NS;
}

void gaps_pause(struct gaps *gaps, struct gaps_reading reading)
{
	struct gaps_phase *phase = open_phase(gaps);
	struct gaps_work *recent = &gaps->recent;

	if (!phase || phase->paused)
		return;
	phase->latest = reading;
	phase->paused = true;
	phase->own = between(phase->probed, reading);
	if (!is_long(&phase->own))
		*recent = (struct gaps_work){ recent->cpu_ns * MEMORY + phase->own.cpu_ns,
					      recent->cost_ns * MEMORY + phase->own.cost_ns,
					      recent->calls * MEMORY + phase->own.calls,
					      recent->wall_ns * MEMORY + phase->own.wall_ns };
}

/* How many calls the target made in @all, which is a phase and its pause so far. */
static double estimate_calls(struct gaps *gaps, const struct gaps_work *own,
			     const struct gaps_work *all)
{
	const struct gaps_work *probed = is_long(own) ? own : &gaps->recent;
	double pause_cpu_ns = all->cpu_ns - own->cpu_ns, pause_ns = all->wall_ns - own->wall_ns;

	if (probed->calls <= 0 || probed->wall_ns <= 0 || pause_ns <= 0)
		return 0;

	double by_wall = probed->calls / probed->wall_ns * pause_ns;
	double net_ns = MAX(probed->cpu_ns - probed->cost_ns, probed->cost_ns * LEAST_NET_SHARE);
	double by_cpu = probed->calls / net_ns * pause_cpu_ns;
	double use_probed = probed->cpu_ns / probed->wall_ns;

	/* Unless the probes took all the time that it had to spare, and more. */
	if (pause_cpu_ns / pause_ns < use_probed / 2 && use_probed < SATURATED)
		return own->calls + (pause_cpu_ns > 0 ? by_wall : 0);
	gaps->rough |= pause_ns > LONG_PHASE_NS && net_ns < probed->cost_ns / 2;
	return own->calls + MAX(by_cpu, pause_cpu_ns > 0 ? by_wall : 0);
}

static void fill_phase(struct gaps *gaps, struct gaps_phase *phase, struct window *window)
{
	struct gaps_work all = between(phase->start, phase->latest);
	double calls = all.calls;

	if (!phase->paused || !phase->rows.len || calls <= 0)
		return;

	double missing = estimate_calls(gaps, &phase->own, &all) - calls - phase->filled_calls;

	if (missing <= 0)
		return;
	phase->filled_calls += missing;
	vec_for_each(it, &phase->rows) {
		struct window_row row = { .trace = it->trace, .in_doubt = it->in_doubt };

		row.taken.count = (uint64_t)((double)it->taken.count * missing / calls);
		row.taken.bytes = (uint64_t)((double)it->taken.bytes * missing / calls);
		window_add_row(window, row);
	}
}

static void keep_row(struct gaps_phase *phase, const struct window_row *row)
{
	trace_ref(row->trace);
	vec_push(&phase->rows, *row);
}

void gaps_fill(struct gaps *gaps, struct window *window, size_t nr_rows)
{
	size_t kept = 0;

	vec_for_each(phase, &gaps->phases) {
		/* Of a phase that goes on and on, the latest samples say the most about its pause.
		 */
		if (!phase->paused && phase->rows.len) {
			phase_fini(phase);
			phase->start = phase->probed = phase->mark;
		}
		phase->mark = phase->latest;
		for (size_t i = 0; i < nr_rows; i++)
			if (window->rows.items[i].trace->head.phase == phase->id)
				keep_row(phase, &window->rows.items[i]);
		fill_phase(gaps, phase, window);
		if (phase->over)
			phase_fini(phase);
		else
			gaps->phases.items[kept++] = *phase;
	}
	gaps->phases.len = kept;
}
