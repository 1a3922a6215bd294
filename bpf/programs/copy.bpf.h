/* Copying a stack that the kernel cannot walk, page by page, for user space to finish. */
#pragma once

#include "bpf/programs/labels.bpf.h"

/* How much is copied of a stack whose top we cannot tell: a coroutine's, or a signal's. */
#define BLIND_COPY_PAGES 8
#define MAX_STACK_SIZE (16 << 20)

/* Go's runtime.g starts with the bounds of its stack. Its assembly code depends on these. */
#define GO_G_STACK_LOW 0
#define GO_G_STACK_HIGH 8
#define GO_G_SAVED_SP 56
#define GO_M_CURG 184 /* from Go 1.25; before that, the next word */

const volatile bool samples_cpu;

/*
 * Copies leave the ring's last quarter to finished stacks. CPU samples come at a bounded rate and
 * the other kinds in floods, so those stop sooner, and leave room even for the CPU samples' copies.
 */
static __always_inline bool ring_has_room(const struct scratch *s, bool for_copy)
{
	__u64 eighths = for_copy ? 6 : 8;

	if (samples_cpu && s->head.kind != SAMPLE_CPU && s->head.kind != SAMPLE_DEATH)
		eighths = for_copy ? 3 : 4;
	return ring_used() < ring_size / 8 * eighths;
}

static long copy_page(__u32 nth, struct scratch **scratch)
{
	struct scratch *s = *scratch;
	__u64 addr = s->copy_addr + (__u64)nth * COPY_PAGE_SIZE;

	if (addr >= s->copy_end)
		return 1;

	/* One deep stack can take the room of twenty others, and a part of it is of no use. */
	bool is_deep = s->copy_past_holes ?
			       s->copy_end - s->copy_addr > BLIND_COPY_PAGES * COPY_PAGE_SIZE :
			       nth >= BLIND_COPY_PAGES;
	bool fits = ring_has_room(s, true) && (!is_deep || ring_used() < ring_size / 2);
	struct page_record *page = fits ? bpf_ringbuf_reserve(&records, sizeof(*page), 0) : NULL;

	if (!page) {
		s->head.end = STACK_NO_ROOM;
		return 1;
	}
	page->type = RECORD_PAGE;
	page->scratch = s->head.scratch;
	page->nth = s->copy_pages;
	page->addr = addr;
	if (bpf_probe_read_user(page->data, COPY_PAGE_SIZE, (void *)addr)) {
		/* A page of a big local array may never have been touched; so may the red zone. */
		bpf_ringbuf_discard(page, BPF_RB_NO_WAKEUP);
		return nth && !s->copy_past_holes ? 1 : 0;
	}
	bpf_ringbuf_submit(page, BPF_RB_NO_WAKEUP);
	s->copy_pages++;
	return 0;
}

static __always_inline void plan_copy(struct scratch *s, struct task_struct *task)
{
	__u64 sp = s->cursor.regs[ARCH_REG_SP], top = task->mm->start_stack;

	if (thread_pointer(task) - sp < top - sp)
		top = thread_pointer(task);
	s->copy_past_holes = top - sp <= MAX_STACK_SIZE;
	s->copy_addr = (sp - ARCH_RED_ZONE) & ~(__u64)(COPY_PAGE_SIZE - 1);
	s->copy_end = s->copy_past_holes ? top : sp + (__u64)BLIND_COPY_PAGES * COPY_PAGE_SIZE;
}

/* A lack of room here only cuts the walk where it changes stacks. */
static long copy_other_page(__u32 nth, struct scratch **scratch)
{
	struct scratch *s = *scratch;
	__u64 addr = s->copy_addr + (__u64)nth * COPY_PAGE_SIZE;

	if (addr >= s->copy_end)
		return 1;

	struct page_record *page = ring_used() < ring_size / 2 ?
					   bpf_ringbuf_reserve(&records, sizeof(*page), 0) :
					   NULL;

	if (!page) {
		s->head.flags |= TRACE_OTHER_STACK_CUT;
		return 1;
	}
	page->type = RECORD_PAGE;
	page->scratch = s->head.scratch;
	page->nth = PAGE_OF_OTHER_STACK;
	page->addr = addr;
	if (bpf_probe_read_user(page->data, COPY_PAGE_SIZE, (void *)addr))
		bpf_ringbuf_discard(page, BPF_RB_NO_WAKEUP);
	else
		bpf_ringbuf_submit(page, BPF_RB_NO_WAKEUP);
	return 0;
}

__noinline int copy_other_pages(struct scratch *s, __u64 from, __u64 to)
{
	if (!s)
		return 0;
	s->copy_addr = from & ~(__u64)(COPY_PAGE_SIZE - 1);
	s->copy_end = to;
	bpf_loop(BLIND_COPY_PAGES + 1, copy_other_page, &s, 0);
	return 0;
}

/*
 * Go's runtime works on the thread's own stack, which is g0's, on behalf of a goroutine; and C can
 * call back from there onto the goroutine's. So whichever of the two the cursor is not on is sent
 * too. The process is not yet known to be Go, but its records point to each other.
 */
__noinline int copy_go_stacks(struct scratch *s)
{
	__u64 m = s ? go_current_thread(s) : 0;

	if (!s || !m)
		return 0;

	__u64 g = user_word(m + GO_M_CURG);

	if (user_word(g + GO_G_M) != m)
		g = user_word(m + GO_M_CURG + 8);
	if (user_word(g + GO_G_M) != m)
		return 0;
	/* Not from its saved stack pointer, which a call into the vDSO leaves as it was. */
	__u64 low = user_word(g + GO_G_STACK_LOW), high = user_word(g + GO_G_STACK_HIGH);

	if (s->cursor.regs[ARCH_REG_SP] - low >= high - low) {
		if (high - low > BLIND_COPY_PAGES * COPY_PAGE_SIZE)
			low = high - BLIND_COPY_PAGES * COPY_PAGE_SIZE;
		copy_other_pages(s, low, high);
	}
	/* For step_goroutine(). */
	copy_other_pages(s, g + GO_G_STACK_HIGH, g + GO_G_STACK_HIGH + 8);
	g = user_word(m + GO_M_G0);
	low = user_word(g + GO_G_SAVED_SP);
	high = user_word(g + GO_G_STACK_HIGH);
	if (s->cursor.regs[ARCH_REG_SP] - user_word(g + GO_G_STACK_LOW) >=
	    high - user_word(g + GO_G_STACK_LOW))
		copy_other_pages(s, low, high);
	return 0;
}

/* Sends the stack above the cursor, page by page. */
static __always_inline void copy_stack(struct scratch *s)
{
	plan_copy(s, bpf_get_current_task_btf());
	s->copy_pages = 0;
	bpf_loop(COPY_MAX_PAGES, copy_page, &s, 0);
	if (s->copy_pages && s->head.end == STACK_COPIED)
		copy_go_stacks(s);
}
