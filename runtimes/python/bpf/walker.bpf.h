/*
 * CPython's frames. A thread's state is found in the interpreters' lists by its pthread_t, which
 * depends on no C library, no PID namespace and no GIL.
 */
#pragma once

#include "bpf/common/runtime.bpf.h"
#include "runtimes/python/bpf/config.h"

/* Threads looked at, and frames followed, for one sample. */
#define PYTHON_MAX_STEPS 4096
#define PYTHON_MAX_THREAD_SIZE 512
#define NR_PYTHON_THREAD_HINTS 2048
#define PYTHON_FRAMES_BYTES 1024 /* read at once, where frames lie side by side */

struct python_walk {
	__u64 self; /* the thread pointer */
	__u64 interpreter, thread;
	__u64 frame, cframe, first_cframe;
	__u64 base_frame;
	__u64 last_code;
	__u64 key_seed, key; /* of the code; 0 if it has none */
	/* What frames[] holds, and where in it this one is. */
	__u64 frames_addr, frames_end, frame_at;
	__u64 frames[(PYTHON_FRAMES_BYTES + PYTHON_MAX_OBJECT) / 8];
	__u64 object[PYTHON_MAX_OBJECT / 8];
	__u64 text[PYTHON_STR_STATE / 8 + 1];
};

_Static_assert(sizeof(struct python_walk) <= sizeof(__u64[RUNTIME_STATE_WORDS]), "too big");

/* Where each thread's state was last found. A hint is checked before it is used. */
FIXED_ARRAY_MAP(python_threads, __u64, NR_PYTHON_THREAD_HINTS);

#define PYTHON_WALK(s) ((struct python_walk *)(s)->runtime.state)
#define PYTHON_CONFIG(s) ((const struct python_config *)(s)->runtime.config)
#define PYTHON_AT(s, field) (PYTHON_CONFIG(s)->layout.field)
#define PYTHON_HEAD(s) (PYTHON_CONFIG(s)->head & PYTHON_FREE_THREADED_HEAD)
/* A field of the object last read. */
#define PYTHON_FIELD(s, type, field)                      \
	(*(const type *)((__u8 *)PYTHON_WALK(s)->object + \
			 (PYTHON_AT(s, field) & (PYTHON_MAX_OBJECT - sizeof(type)))))
/* A field of the frame last read. */
#define PYTHON_FRAME_WORDS(s) \
	(&PYTHON_WALK(s)->frames[PYTHON_WALK(s)->frame_at % PYTHON_FRAMES_BYTES / 8])
#define PYTHON_FRAME(s, type, field)                     \
	(*(const type *)((__u8 *)PYTHON_FRAME_WORDS(s) + \
			 (PYTHON_AT(s, field) & (PYTHON_MAX_OBJECT - sizeof(type)))))

static __always_inline bool python_object(struct scratch *s, __u64 addr, __u64 size)
{
	return runtime_read(s, PYTHON_WALK(s)->object, size % PYTHON_MAX_OBJECT, addr);
}

/*
 * From 3.11, a caller's frame usually lies just below its callee's. Once two have, the frames below
 * are read along with this one, as far as the start of its page.
 */
static __always_inline bool python_read_frame(struct scratch *s, __u64 frame)
{
	struct python_walk *w = PYTHON_WALK(s);
	__u64 end = frame + PYTHON_CONFIG(s)->frame_size;

	if (frame < w->frames_addr || end > w->frames_end) {
		bool is_near = w->frames_addr - frame < PYTHON_FRAMES_BYTES / 2;
		__u64 below = is_near ? frame % COPY_PAGE_SIZE : 0;

		if (below > PYTHON_FRAMES_BYTES - PYTHON_MAX_OBJECT)
			below = PYTHON_FRAMES_BYTES - PYTHON_MAX_OBJECT;
		w->frames_addr = frame - below;
		w->frames_end = end;
		if (bpf_probe_read_user(w->frames, (end - w->frames_addr) % PYTHON_FRAMES_BYTES,
					(void *)w->frames_addr))
			w->frames_end = 0;
	}
	w->frame_at = frame - w->frames_addr;
	return w->frames_end && frame % 8 == 0;
}

static __always_inline __u64 *python_hint(struct scratch *s)
{
	return array_at(&python_threads, set_of(mix(s->head.process.pid, PYTHON_WALK(s)->self),
						NR_PYTHON_THREAD_HINTS));
}

/* Starts the walk at @thread, if it is this thread's state and is running something. */
__noinline int python_try_thread(struct scratch *s, __u64 thread)
{
	if (!s)
		return false;

	struct python_walk *w = PYTHON_WALK(s);

	if (w->self - runtime_word(s, thread + PYTHON_AT(s, thread_id)) > ARCH_MAX_PTHREAD_BELOW)
		return false;
	w->cframe = PYTHON_AT(s, thread_cframe) ?
			    runtime_word(s, thread + PYTHON_AT(s, thread_cframe)) :
			    0;
	w->frame = runtime_word(s, PYTHON_AT(s, thread_frame) ?
					   thread + PYTHON_AT(s, thread_frame) :
					   w->cframe + PYTHON_AT(s, cframe_frame));
	w->base_frame = PYTHON_AT(s, thread_base_frame) ?
				runtime_word(s, thread + PYTHON_AT(s, thread_base_frame)) :
				0;
	if (w->frame == w->base_frame)
		w->frame = 0;
	if (w->frame)
		w->thread = thread;
	w->first_cframe = w->cframe;
	w->key_seed = runtime_key_seed(s);
	/* From 3.13, each interpreter numbers its own code. */
	if (w->frame && PYTHON_AT(s, interpreter_id)) {
		__u64 interpreter = runtime_word(s, thread + PYTHON_AT(s, thread_interpreter));

		w->key_seed = mix(w->key_seed,
				  runtime_word(s, interpreter + PYTHON_AT(s, interpreter_id)));
	}
	return w->frame != 0;
}

__noinline int python_begin(struct scratch *s)
{
	if (!s)
		return 0;

	struct python_walk *w = PYTHON_WALK(s);

	w->self = thread_pointer(bpf_get_current_task_btf());
	w->frame = w->thread = w->last_code = 0;
	w->frames_addr = w->frames_end = 0;
	s->runtime.stack.compiled = PYTHON_CONFIG(s)->compiled;

	const __u64 *hint = python_hint(s);

	if (!hint || !python_try_thread(s, *hint))
		w->interpreter = runtime_word(s, PYTHON_CONFIG(s)->runtime +
							 PYTHON_AT(s, runtime_interpreters));
	return 0;
}

/* Looks at one more thread. These steps return true when the walk is over. */
__noinline int python_search(struct scratch *s)
{
	if (!s)
		return true;

	struct python_walk *w = PYTHON_WALK(s);

	if (!w->thread) {
		if (!w->interpreter)
			return true;
		w->thread = runtime_word(s, w->interpreter + PYTHON_AT(s, interpreter_threads));
		w->interpreter = runtime_word(s, w->interpreter + PYTHON_AT(s, interpreter_next));
	} else if (python_try_thread(s, w->thread)) {
		__u64 *hint = python_hint(s);

		if (hint)
			*hint = w->thread;
	} else {
		w->thread = runtime_word(s, w->thread + PYTHON_AT(s, thread_next));
	}
	return false;
}

__noinline int python_find_str(struct scratch *s, __u64 part, __u64 str)
{
	if (!s || part >= NR_SYMBOL_PARTS)
		return 0;

	__u64 *text = PYTHON_WALK(s)->text;
	struct symbol_source *source = &s->runtime.parts[part];

	runtime_read(s, text, sizeof(PYTHON_WALK(s)->text), str + PYTHON_HEAD(s));

	__u64 len = text[PYTHON_LENGTH / 8];
	__u64 state = text[PYTHON_STR_STATE / 8] >>
		      python_state_shift(PYTHON_CONFIG(s)->minor, PYTHON_HEAD(s));
	__u32 data = PYTHON_AT(s, str_ascii_data);

	if (!(state & PYTHON_STR_ASCII))
		data = python_wide_data(PYTHON_CONFIG(s)->minor, data);
	source->addr = str + data;
	source->width = PYTHON_STR_WIDTH(state);
	source->len = state & PYTHON_STR_COMPACT ? len * source->width : 0;
	return 0;
}

static __always_inline bool python_read_code(struct scratch *s, __u64 code)
{
	return python_object(s, code, PYTHON_CONFIG(s)->code_size) &&
	       PYTHON_WALK(s)->object[(PYTHON_HEAD(s) + PYTHON_OBJECT_TYPE) / 8] ==
		       PYTHON_CONFIG(s)->code_type;
}

/* Points s->runtime.parts into @code. False if it is no code object. */
__noinline int python_find_symbol(struct scratch *s, __u64 code)
{
	if (!s || !python_read_code(s, code))
		return false;
	python_find_str(s, SYMBOL_NAME, PYTHON_FIELD(s, __u64, code_name));
	python_find_str(s, SYMBOL_FILE, PYTHON_FIELD(s, __u64, code_file));

	__u64 lines = PYTHON_FIELD(s, __u64, code_lines) + PYTHON_HEAD(s);

	s->runtime.parts[SYMBOL_LINES] =
		(struct symbol_source){ lines + PYTHON_BYTES_DATA,
					(__u32)runtime_word(s, lines + PYTHON_LENGTH) };
	return true;
}

/* Mixes in the hashes that the names of @code carry. 0 if they have none. */
__noinline int python_add_names_to_key(struct scratch *s, __u64 code)
{
	if (!s)
		return 0;

	struct python_walk *w = PYTHON_WALK(s);
	bool is_code = python_read_code(s, code);
	__u64 name = runtime_word(s, PYTHON_FIELD(s, __u64, code_name) + PYTHON_HEAD(s) +
					     PYTHON_STR_HASH);
	__u64 file = runtime_word(s, PYTHON_FIELD(s, __u64, code_file) + PYTHON_HEAD(s) +
					     PYTHON_STR_HASH);

	w->key = mix(mix(mix(w->key, name), file), PYTHON_FIELD(s, __u32, code_first_line));
	if (!is_code || name == ~0ULL || file == ~0ULL)
		w->key = 0;
	return 0;
}

/* Sets the walk's key to one that no other code has had in this process, or to 0. */
static __always_inline void python_find_key(struct scratch *s, __u64 code)
{
	struct python_walk *w = PYTHON_WALK(s);
	struct python_version at = PYTHON_CONFIG(s)->version;
	__u64 addr = at.in_function ? *PYTHON_FRAME_WORDS(s) + at.in_function : code + at.in_code;
	__u32 version = at.in_function || at.in_code ? (__u32)runtime_word(s, addr) : 0;

	w->key = version ? mix(mix(w->key_seed, code), version) : 0;
	if (version && PYTHON_CONFIG(s)->versions_may_repeat)
		python_add_names_to_key(s, code);
}

/* Where the frame last read is in the instructions of @code. */
__noinline int python_find_position(struct scratch *s, __u64 code)
{
	if (!s)
		return 0;

	__u32 copy = PYTHON_AT(s, frame_copy) ? PYTHON_FRAME(s, __u32, frame_copy) : 0;
	__u64 start = PYTHON_AT(s, code_instructions) ? code + PYTHON_AT(s, code_instructions) : 0;

	if (copy)
		start = runtime_word(s, runtime_word(s, code + PYTHON_AT(s, code_copies)) +
						PYTHON_COPIES_DATA + 8ULL * copy);
	return (__s32)(PYTHON_FRAME(s, __u32, frame_position) - (__u32)start);
}

/* Adds the call in the frame last read. False if it has no code. */
static __always_inline bool python_push_call(struct scratch *s)
{
	struct python_walk *w = PYTHON_WALK(s);
	/* From 3.14, the low bits of a reference are tags. */
	__u64 code = PYTHON_FRAME(s, __u64, frame_code) & ~7ULL;

	if (!code || code != w->last_code) {
		python_find_key(s, code);
		if (!w->key || !runtime_recall_symbol(s, w->key)) {
			if (!python_find_symbol(s, code))
				return false;
			runtime_read_symbol(s, PYTHON_FIELD(s, __u32, code_first_line),
					    PYTHON_CONFIG(s)->minor);
			if (w->key)
				runtime_keep_symbol(s, w->key);
		}
		w->last_code = code;
	}
	runtime_push_call(s, python_find_position(s, code));
	return true;
}

/*
 * Ends the calls of one run of the interpreter's loop, whose first frame was @frame. Something of
 * each run lies on the C stack: a cframe in 3.10 and 3.11, and from 3.12 that frame itself.
 */
__noinline int python_leave_loop(struct scratch *s, __u64 frame)
{
	if (!s)
		return false;

	struct python_walk *w = PYTHON_WALK(s);
	__u32 minor = PYTHON_CONFIG(s)->minor;

	if (!runtime_push_anchor(s, minor >= 12 ? frame : w->cframe))
		return false;
	if (PYTHON_AT(s, thread_cframe))
		w->cframe = runtime_word(s, w->cframe + PYTHON_AT(s, cframe_previous));
	/* In 3.11 and 3.12, a new cframe is linked in before it is filled. */
	return PYTHON_AT(s, thread_frame) ||
	       runtime_word(s, w->cframe + PYTHON_AT(s, cframe_frame)) == w->frame;
}

static __always_inline void python_finish(struct scratch *s)
{
	struct python_walk *w = PYTHON_WALK(s);
	__u32 minor = PYTHON_CONFIG(s)->minor;
	__u16 flags = s->runtime.stack.flags | (minor == 9 ? RUNTIME_BY_CODE : 0);

	/*
	 * In 3.10, frames and cframes are two lists. They are in step only if they end together, at
	 * the cframe inside the thread's state.
	 */
	if (minor == 10 && (w->frame || w->cframe - w->thread > PYTHON_MAX_THREAD_SIZE))
		flags |= RUNTIME_UNSURE;
	s->runtime.stack.flags = flags;
	w->frame = 0;
}

/* A run of the loop that has only just begun has no calls yet. Tries from the one before, once. */
__noinline int python_start_over(struct scratch *s)
{
	if (!s)
		return false;

	struct python_walk *w = PYTHON_WALK(s);

	runtime_discard(s);
	if (PYTHON_AT(s, thread_frame) || !w->first_cframe)
		return false;
	w->cframe = runtime_word(s, w->first_cframe + PYTHON_AT(s, cframe_previous));
	w->frame = runtime_word(s, w->cframe + PYTHON_AT(s, cframe_frame));
	w->first_cframe = w->last_code = 0;
	return w->frame != 0;
}

__noinline int python_step(struct scratch *s)
{
	if (!s)
		return true;

	struct python_walk *w = PYTHON_WALK(s);
	__u64 frame = w->frame;
	bool ok = python_read_frame(s, frame);
	__u8 entry = PYTHON_AT(s, frame_entry) ? PYTHON_FRAME(s, __u8, frame_entry) : 1;
	bool is_call = true;

	if (PYTHON_CONFIG(s)->minor >= 12) {
		is_call = entry < PYTHON_FIRST_ENTRY_OWNER;
		entry = !is_call;
	}
	w->frame = ok ? PYTHON_FRAME(s, __u64, frame_previous) : 0;
	if (w->frame == w->base_frame)
		w->frame = 0;
	if (ok && is_call && runtime_has_room(s))
		ok = python_push_call(s);
	/* A chain that ends elsewhere than at an entry is being linked or unlinked. */
	if (!ok || (entry ? !python_leave_loop(s, frame) : !w->frame))
		return !python_start_over(s);
	if (w->frame && (!entry || runtime_has_room(s)))
		return false;
	python_finish(s);
	return true;
}

/* The hint may be what is left of a dead thread's state, and would then mislead every walk. */
__noinline int python_give_up(struct scratch *s)
{
	counter_add(BPF_RUNTIME_DISCARDED, 1);

	__u64 *hint = s ? python_hint(s) : NULL;

	if (hint)
		*hint = 0;
	return 0;
}

static long python_next(__u32 nth, struct scratch **s)
{
	return (PYTHON_WALK(*s)->frame ? python_step(*s) : python_search(*s)) ? 1 : 0;
}

static __always_inline void walk_python(struct scratch **s)
{
	python_begin(*s);
	bpf_loop(PYTHON_MAX_STEPS, python_next, s, 0);
	/* The steps ran out, so the chain may be a circle. */
	if (PYTHON_WALK(*s)->frame)
		runtime_discard(*s);
	if (PYTHON_WALK(*s)->thread && !(*s)->runtime.stack.nr_entries)
		python_give_up(*s);
}
