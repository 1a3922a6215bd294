#include "agent/asides/wakers.h"

#include "agent/asides/aside.h"
#include "base/alloc.h"
#include "base/memory.h"
#include "base/text.h"
#include "bpf/abi/waits.h"
#include "profile/own_frame.h"

#define OUTSIDER "[outside the capture]"
#define MAX_STACK_FRAMES 48 /* from the leaf */
#define MAX_WAKERS 4096	    /* in a window; the waits of any more go without */
#define AMBIGUOUS UINT64_MAX

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* The frames [first, end) of a waker's stack, from the leaf. */
struct part {
	const struct asides *asides;
	const struct aside *aside;
	size_t first, end;
};

/* The first of the kernel's frames in @part whose name has, or lacks, any of @words; or its end. */
static size_t find_frame(struct part part, const char *const *words, bool has)
{
	size_t end = MIN(part.end, part.aside->tally->trace->head.nr_kernel);

	for (size_t at = part.first; at < end; at++) {
		const char *const *word = words;

		while (*word && !strstr(asides_frame_name(part.asides, part.aside, at), *word))
			word++;
		if (!!*word == has)
			return at;
	}
	return part.end;
}

/* Cuts @part where the interrupt began, and names it. NULL if the thread itself did the waking. */
static const char *find_interrupt(struct part *part)
{
	size_t hard = find_frame(*part,
				 LIST("sysvec_", "common_interrupt", "_64_irq", "el1_interrupt",
				      "el0_interrupt", "fred_extint", "xen_pv_evtchn",
				      "handle_irq_event"),
				 true);
	size_t soft = find_frame(*part, LIST("__do_softirq", "handle_softirqs"), true);
	size_t timer =
		find_frame(*part, LIST("hrtimer_wakeup", "hrtimer_run_", "call_timer_fn"), true);

	/* A packet for this host is received in its sender's own system call. */
	if (hard == part->end && timer == part->end &&
	    (soft == part->end || find_frame(*part, LIST("queue_xmit"), true) < part->end))
		return NULL;

	const char *name = timer < part->end ? "[timer]" : "[interrupt]";

	part->end = MIN(MIN(hard, soft), timer) + 1;
	return name;
}

static void set_stack(struct part part, struct labels *out)
{
	AUTO(strings) struct strings names = {};

	for (size_t at = MIN(part.end, part.first + MAX_STACK_FRAMES); at-- > part.first;) {
		const struct profile_location *location =
			profile_location(part.asides->names, part.aside->stack.items[at]);

		for (size_t line = MAX(location->nr_lines, 1); line-- > 0;)
			strings_add(&names, profile_frame_name(part.asides->names, location, line));
	}

	AUTO(free) char *stack = strings_join(&names, ";");

	labels_set(out, PROFILE_LABEL_WAKER_STACK, stack);
}

static const char *function_of(struct part part, struct own_frames *own)
{
	size_t cause = find_frame(part, LIST("wake", "complete", "ep_poll_callback"), false);

	if (!part.aside->tally->trace->head.nr_user && cause < part.end)
		return asides_frame_name(part.asides, part.aside, cause);
	return own_frames_name(own, &(struct profile_sample){ part.aside->stack.items + part.first,
							      part.end - part.first });
}

static void describe(const struct asides *asides, const struct aside *aside, struct own_frames *own,
		     struct labels *out)
{
	const struct trace_head *head = &aside->tally->trace->head;
	AUTO(free) char *comm = xstrndup(head->comm, NAME_SIZE);
	struct part part = { asides, aside, 0, aside->stack.len };
	const char *service = labels_get(&aside->labels, PROFILE_LABEL_SERVICE);

	/* The tracepoint's own frames come first. */
	part.first = find_frame(part, LIST("bpf_", "trace", PROFILE_KERNEL_MAPPING), false) %
		     MAX(part.end, 1);

	const char *interrupt = find_interrupt(&part);

	if (head->nr_kernel && strcmp(asides_frame_name(asides, aside, head->nr_kernel - 1),
				      PROFILE_KERNEL_MAPPING) == 0) {
		/* Only the names tell a thread that woke another from one that was interrupted. */
		labels_set(out, PROFILE_LABEL_WAKER, "[no kernel names]");
	} else if (interrupt) {
		labels_set(out, PROFILE_LABEL_WAKER, interrupt);
		set_stack(part, out);
	} else if (!aside->is_wanted || (head->flags & TRACE_OUTSIDER)) {
		labels_set(out, PROFILE_LABEL_WAKER,
			   head->flags & TRACE_KERNEL_OUTSIDER ? "[kernel thread]" : OUTSIDER);
	} else {
		labels_set(out, PROFILE_LABEL_WAKER_COMM, comm);
		if (service)
			labels_set(out, PROFILE_LABEL_WAKER_SERVICE, service);
		/* The holder of a CPU has no frames. */
		if (head->nr_kernel || head->nr_user) {
			labels_set(out, PROFILE_LABEL_WAKER, function_of(part, own));
			set_stack(part, out);
		}
	}
}

/* Only those that a wait refers to are worth naming. */
static void find_wakers(struct wakers *wakers, const struct window *window, struct asides *asides)
{
	AUTO(map) struct map wanted = {};

	vec_for_each(row, &window->rows)
		if (row->trace->head.waker)
			map_put_num(&wanted, row->trace->head.waker, true);
	if (!wanted.len || !memory_has_room(MEMORY_FOR_STACKS, 0))
		return;
	map_for_each(slot, &window->tallies) {
		const struct tally *tally = slot->ptr;
		uint32_t reference = waker_reference(slot->key);

		if (tally->trace->head.kind != SAMPLE_WAKER || !map_get_num(&wanted, reference) ||
		    tally->trace->head.end == STACK_COARSENED)
			continue;
		if (map_get_num(&wakers->numbers, reference)) {
			map_put_num(&wakers->numbers, reference, AMBIGUOUS);
		} else if (asides->all.len < MAX_WAKERS) {
			vec_push(&asides->all, (struct aside){ tally });
			map_put_num(&wakers->numbers, reference, asides->all.len);
		}
	}
}

void wakers_describe(struct wakers *wakers, const struct window *window,
		     const struct convert_options *options)
{
	AUTO(asides) struct asides asides = {};
	AUTO(own_frames) struct own_frames own = {};

	find_wakers(wakers, window, &asides);
	if (!asides.all.len)
		return;
	asides_name(&asides, options);
	own_frames_init(&own, asides.names);
	vec_for_each(aside, &asides.all) {
		struct labels labels = {};

		describe(&asides, aside, &own, &labels);
		vec_push(&wakers->labels, labels);
	}
}

void wakers_label(const struct wakers *wakers, const struct trace_head *head, struct labels *out)
{
	uint64_t number = map_get_num(&wakers->numbers, head->waker);

	if (wait_reason_of(head) == WAIT_THROTTLED)
		labels_set(out, PROFILE_LABEL_WAKER, "[CPU quota]");
	else if (head->waker == WAKER_OUTSIDER)
		labels_set(out, PROFILE_LABEL_WAKER, OUTSIDER);
	else if (head->waker == WAKER_IDLE_CPU)
		labels_set(out, PROFILE_LABEL_WAKER, "[idle CPU]");
	else if (number && number != AMBIGUOUS)
		labels_set_all(out, &wakers->labels.items[number - 1]);
}

void cleanup_wakers(struct wakers *wakers)
{
	vec_for_each(labels, &wakers->labels)
		labels_fini(labels);
	vec_fini(&wakers->labels);
	map_fini(&wakers->numbers);
}
