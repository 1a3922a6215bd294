/*
 * CoreCLR's frames: methods from the JIT, methods in ReadyToRun images, and the stubs between them.
 * Most code is never freed, so what was found out about an address is kept for the next time.
 */
#pragma once

#include "runtimes/dotnet/bpf/frames.bpf.h"
#include "runtimes/dotnet/bpf/methods.bpf.h"

#define NR_DOTNET_SITES 4096
#define DOTNET_MAX_STUB_PUSHES 2

/* Every CPU uses these with no lock. One that was read in mid-write fails its check. */
struct dotnet_known_site {
	__u64 check;
	__u64 words[4];
};

FIXED_ARRAY_MAP(dotnet_sites, struct dotnet_known_site, NR_DOTNET_SITES);

enum dotnet_lookup {
	DOTNET_IN_METHOD,
	DOTNET_IN_STUB,
	DOTNET_ELSEWHERE, /* in none of the runtime's range sections */
	DOTNET_UNREADABLE,
};

static __always_inline __u64 dotnet_site_check(const struct dotnet_walk *w, __u64 key)
{
	return mix(mix(mix(mix(key, w->site_words[0]), w->site_words[1]), w->site_words[2]),
		   w->site_words[3]);
}

/*
 * Fills in the walk's site, if the cursor is in a method. It is inlined because older kernels allow
 * only eight nested calls.
 */
static __always_inline enum dotnet_lookup dotnet_find_site(struct scratch *s)
{
	struct dotnet_walk *w = DOTNET_WALK(s);
	const struct process_key *process = &s->head.process;
	__u64 key = mix(mix(mix(process->start_ns, (__u64)process->exec_id << 32 | process->pid),
			    code_is_leaf(s)),
			s->cursor.pc);
	struct dotnet_known_site *known = array_at(&dotnet_sites, set_of(key, NR_DOTNET_SITES));

	if (!known)
		return DOTNET_ELSEWHERE;
	for (int i = 0; i < 4; i++)
		w->site_words[i] = READ_ONCE(known->words[i]);
	if (READ_ONCE(known->check) == dotnet_site_check(w, key))
		return DOTNET_IN_METHOD;

	__u64 section = dotnet_find_section(s);

	w->site = (struct dotnet_site){ .fp_off = DOTNET_FP_UNSAVED };
	if (!section)
		return DOTNET_ELSEWHERE;
	if (!dotnet_find_method(s, section))
		return DOTNET_IN_STUB;
	w->offset = (__u32)(s->cursor.pc - w->base) - w->function.begin + !code_is_leaf(s);
	if (!code_is_leaf(s) || !dotnet_read_epilogue(s))
		dotnet_read_prologue(s);
	if (w->is_unreadable || CODE_KIND(w->site.kind) == DOTNET_COLLECTIBLE)
		return DOTNET_IN_METHOD;
	for (int i = 0; i < 4; i++)
		known->words[i] = w->site_words[i];
	known->check = dotnet_site_check(w, key);
	return DOTNET_IN_METHOD;
}

__noinline int dotnet_follows_call(struct scratch *s, __u64 ra)
{
	__u64 before = s ? code_word(s, ra - 8) : 0;

	return code_ends_in_call(before) || (__u16)(before >> 16) == 0x15ff || /* through a cell */
	       (before >> 48 & 0xf8ff) == 0x10ff; /* through memory, with no offset */
}

/* Moves the cursor to a caller, which is most likely managed code too. */
static __always_inline bool dotnet_return(struct scratch *s, __u64 ra_at, __u64 fp, bool knows_fp)
{
	__u64 ra = code_stack_word(s, ra_at);
	bool is_runtimes = ra - DOTNET(s)->runtime_start < DOTNET(s)->runtime_size;

	/*
	 * To stop a thread, the collector puts a function of its own in a return address's place.
	 */
	if (!ra || ra_at - s->cursor.regs[ARCH_REG_SP] > MAX_FRAME_SIZE ||
	    (is_runtimes && !dotnet_follows_call(s, ra)))
		return code_is_stuck(s);
	code_leave(s, ra, ra_at + 8, fp);
	s->cursor.known &= ~((__u32)!knows_fp << ARCH_REG_FP);
	s->code.is_next = DOTNET_WALK(s)->is_hopeful = !is_runtimes;
	return false;
}

/*
 * A stub has no frame and calls nothing, but may push a word or two before it jumps. The runtime
 * keeps no record of a few, such as the write barrier, and those push nothing.
 */
__noinline int dotnet_step_stub(struct scratch *s, __u64 max_pushes)
{
	if (!s)
		return true;

	__u64 at = s->cursor.regs[ARCH_REG_SP];

	if (!code_is_leaf(s))
		return code_is_stuck(s);
	code_note(s, 0, 0, 0, DOTNET_STUB);
	for (__u64 i = 0; !dotnet_follows_call(s, code_stack_word(s, at)); i++) {
		if (i == max_pushes || i == DOTNET_MAX_STUB_PUSHES)
			return code_is_stuck(s);
		at += 8;
	}
	return dotnet_return(s, at, s->cursor.regs[ARCH_REG_FP], true);
}

__noinline int dotnet_step_method(struct scratch *s)
{
	if (!s)
		return true;

	const struct dotnet_site *site = &DOTNET_WALK(s)->site;
	__u64 fp = s->cursor.regs[ARCH_REG_FP];
	__u64 base = site->is_by_fp ? fp : s->cursor.regs[ARCH_REG_SP];
	bool knows_fp = s->cursor.known >> ARCH_REG_FP & 1;

	code_note(s, site->code, site->check, site->position, site->kind);
	if (site->is_unknown || site->is_by_fp > knows_fp)
		return code_is_stuck(s);
	if (site->fp_off != DOTNET_FP_UNSAVED) {
		fp = code_stack_word(s, base + (__s32)site->fp_off);
		knows_fp = true;
	}
	return dotnet_return(s, base + site->ra_off, fp, knows_fp);
}

__noinline int dotnet_step(struct scratch *s)
{
	if (!s)
		return true;

	struct dotnet_walk *w = DOTNET_WALK(s);
	bool was_hopeful = w->is_hopeful;

	w->is_hopeful = w->is_unreadable = false;

	enum dotnet_lookup found = dotnet_find_site(s);

	/*
	 * User space can read a page that the process has yet to touch, and after that so can BPF.
	 */
	if (w->is_unreadable && CODE_CAN_ASK_FOR_COPY)
		return true;
	if (w->is_unreadable)
		found = DOTNET_UNREADABLE;
	if (found == DOTNET_ELSEWHERE && was_hopeful)
		return false;
	push_frame(s, s->cursor.pc);
	if (found == DOTNET_IN_METHOD)
		return dotnet_step_method(s);
	if (found == DOTNET_UNREADABLE || w->site.is_unknown)
		return code_is_stuck(s);
	return dotnet_step_stub(s, found == DOTNET_IN_STUB ? DOTNET_MAX_STUB_PUSHES : 0);
}
