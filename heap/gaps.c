#include "heap/gaps.h"

#include "base/clock.h"

#define LONG_PHASE_NS (300 * NS_PER_MS)
#define MEMORY 0.95 /* the weight that earlier phases keep at each new one */
/* The cost of a trap is not known to better than this share. */
#define LEAST_NET_SHARE 0.03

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

struct span_of_work {
	double net_cpu_ns, cost_ns, calls;
};

static struct span_of_work between(struct gaps_reading from, struct gaps_reading to)
{
	double cost_ns = (double)(to.cost_ns - from.cost_ns);

	return (struct span_of_work){ (double)(to.cpu_ns - from.cpu_ns) - cost_ns, cost_ns,
				      (double)(to.calls - from.calls) };
}

void gaps_pause(struct gaps *gaps, struct gaps_reading reading)
{
	struct gaps_phase *phase = open_phase(gaps);

	if (!phase || phase->paused)
		return;
	phase->latest = reading;
	phase->paused = true;

	struct span_of_work work = between(phase->probed, reading);

	if (work.net_cpu_ns > LONG_PHASE_NS && work.calls > 0) {
		phase->own_pace_ns = work.net_cpu_ns / work.calls;
		return;
	}
	gaps->net_cpu_ns = gaps->net_cpu_ns * MEMORY + work.net_cpu_ns;
	gaps->cost_ns = gaps->cost_ns * MEMORY + work.cost_ns;
	gaps->calls = gaps->calls * MEMORY + work.calls;
}

bool gaps_are_rough(const struct gaps *gaps)
{
	return gaps->net_cpu_ns < gaps->cost_ns / 2;
}

static double pace_ns(const struct gaps *gaps, const struct gaps_phase *phase)
{
	if (phase->own_pace_ns > 0 || gaps->calls <= 0)
		return phase->own_pace_ns;
	return MAX(gaps->net_cpu_ns, gaps->cost_ns * LEAST_NET_SHARE) / gaps->calls;
}

static void fill_phase(const struct gaps *gaps, struct gaps_phase *phase, struct window *window)
{
	struct span_of_work work = between(phase->start, phase->latest);
	double calls = work.calls, pace = pace_ns(gaps, phase);

	if (!phase->paused || !phase->rows.len || calls <= 0 || pace <= 0)
		return;

	double missing = work.net_cpu_ns / pace - calls - phase->filled_calls;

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
