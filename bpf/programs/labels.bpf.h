/* Reading the current thread's labels: Go's pprof labels, and OpenTelemetry's thread context. */
#pragma once

#include "bpf/common/regs.bpf.h"
#include "bpf/common/slots.bpf.h"
#include "bpf/common/state.bpf.h"

/* Go's runtime. Its assembly code depends on the first two. */
#define GO_G_M 48
#define GO_M_G0 0
#define GO_STRING_SIZE 16
#define GO_BUCKET_SLOTS 8
#define GO_BUCKET_SIZE (GO_BUCKET_SLOTS * (1 + 2 * GO_STRING_SIZE) + 8)
#define GO_MIN_TOP_HASH 5
#define GO_MAX_BUCKET_BITS 3

const volatile __u32 nr_label_sets = 1;

bool has_label_sources;

ARRAY_MAP(label_sources, struct label_source, BPF_F_MMAPABLE);

static __always_inline bool read_go_string(char *out, __u64 size, __u64 addr, bool may_cut)
{
	__u64 string[2];

	if (bpf_probe_read_user(string, sizeof(string), (void *)addr))
		return false;

	__u64 len = string[1];

	if (len >= size && !may_cut)
		return false;
	if (len >= size)
		len = size - 1;
	barrier_var(len);
	return len < size && !bpf_probe_read_user(out, len, (void *)string[0]);
}

/* Takes the addresses of two strings. */
__noinline int add_go_label(struct scratch *s, __u64 key, __u64 value)
{
	__u64 nth = s ? s->labels.nr_labels : MAX_PROGRAM_LABELS, hash = 0;

	barrier_var(nth);
	if (!s || nth >= MAX_PROGRAM_LABELS)
		return 0;
	barrier_var(nth);

	struct program_label *label = &s->labels.labels[nth];
	__u64 *words = (__u64 *)label;

	for (__u32 i = 0; i < sizeof(*label) / 8; i++)
		words[i] = 0;
	if (!read_go_string(label->key, sizeof(label->key), key, false) ||
	    !read_go_string(label->value, sizeof(label->value), value, true))
		return 0;
	for (__u32 i = 0; i < sizeof(*label) / 8; i++)
		hash = mix(hash, words[i]);
	/* A sum, because equal maps differ in their order. */
	s->label_hash += hash;
	s->labels.nr_labels++;
	return 0;
}

struct go_labels {
	struct scratch *s;
	__u64 array;
};

static long add_from_slice(__u32 nth, struct go_labels *from)
{
	__u64 pair = from->array + (__u64)nth * 2 * GO_STRING_SIZE;

	add_go_label(from->s, pair, pair + GO_STRING_SIZE);
	return 0;
}

/* A bucket is a byte of each slot's hash, the keys, the values, and its overflow bucket. */
static long add_from_map(__u32 nth, struct go_labels *from)
{
	__u64 bucket = from->array + (__u64)(nth / (2 * GO_BUCKET_SLOTS)) * GO_BUCKET_SIZE;

	if (nth & GO_BUCKET_SLOTS)
		bucket = user_word(bucket + GO_BUCKET_SIZE - 8);

	__u64 slot = nth % GO_BUCKET_SLOTS, key = bucket + GO_BUCKET_SLOTS + slot * GO_STRING_SIZE;

	if (bucket && (__u8)user_word(bucket + slot) >= GO_MIN_TOP_HASH)
		add_go_label(from->s, key, key + (__u64)GO_BUCKET_SLOTS * GO_STRING_SIZE);
	return 0;
}

/* The thread that runs @g, or 0 if that is no goroutine. */
static __always_inline __u64 go_thread_of(__u64 g)
{
	__u64 m = user_word(g + GO_G_M);

	return user_word(user_word(m + GO_M_G0) + GO_G_M) == m ? m : 0;
}

/* Go's record of the current thread, or 0. */
static __always_inline __u64 go_current_thread(const struct scratch *s)
{
	__u64 tls = thread_pointer(bpf_get_current_task_btf());
	__u64 m = ARCH_GO_G_IN_TLS ? go_thread_of(user_word(tls + ARCH_GO_G_IN_TLS)) : 0;

	return m ?: go_thread_of(s->cursor.regs[ARCH_GO_G_REG]);
}

/* A set of labels never changes once a goroutine has it. */
__noinline int read_go_labels(struct scratch *s)
{
	if (!s)
		return 0;

	const struct label_places *places = &s->label_places;
	__u64 m = go_current_thread(s);
	/* On its system stack or in a signal handler, the thread still works for this one. */
	__u64 g = m ? user_word(m + places->go_curg) : 0;
	__u64 set = g && user_word(g + GO_G_M) == m ? user_word(g + places->go_labels) : 0;

	if (!set)
		return 0;

	struct go_labels from = { s, user_word(set) };
	__u64 count;

	if (places->go_has_map) {
		__u64 map = from.array;
		__u8 bits = user_word(map + 8) >> 8;

		count = user_word(map);
		from.array = user_word(map + 16);
		if (count && bits <= GO_MAX_BUCKET_BITS)
			bpf_loop(2 * GO_BUCKET_SLOTS << bits, add_from_map, &from, 0);
	} else {
		count = user_word(set + 8);
		bpf_loop(count < MAX_PROGRAM_LABELS ? count : MAX_PROGRAM_LABELS, add_from_slice,
			 &from, 0);
	}
	if (count > s->labels.nr_labels)
		counter_add(BPF_LOST_LABELS, 1);
	return 0;
}

/* In a block that glibc made for this thread, if it has. @index is a module and an offset. */
static __always_inline __u64 dynamic_tls(const struct label_places *places, __u64 tls, __u64 index)
{
	__u64 dtv = user_word(tls + ARCH_DTV_IN_TLS), module = user_word(index);

	/* Each entry is two words, and the one before the first has their number. */
	if (!places->has_glibc_dtv || !module || module > user_word(dtv - 16))
		return 0;

	__s64 block = user_word(dtv + 16 * module);

	return block > 0 ? block + user_word(index + 8) : 0;
}

static __always_inline __u64 context_variable(const struct label_places *places)
{
	__u64 tls = thread_pointer(bpf_get_current_task_btf());

	if (places->tls_model == TLS_LOCAL_EXEC)
		return tls + places->tls_at;
	if (places->tls_model == TLS_DYNAMIC)
		return dynamic_tls(places, tls, places->tls_at);

	__s64 arg = user_word(places->tls_at + (places->tls_model == TLS_DESCRIPTOR ? 8 : 0));

	if (places->tls_model == TLS_DESCRIPTOR && arg >= MAX_STATIC_TLS)
		return dynamic_tls(places, tls, arg);
	return arg ? tls + arg : 0;
}

/* OTEP 4947: the variable points to the two ids, and a byte that is 1 while they are valid. */
__noinline int read_thread_context(struct scratch *s)
{
	__u64 record[4] = {};
	__u64 variable = s ? context_variable(&s->label_places) : 0;

	if (!s || !variable || bpf_probe_read_user(record, 25, (void *)user_word(variable)) ||
	    (__u8)record[3] != 1 || !record[2])
		return 0;

	__u64 *ids = (__u64 *)s->labels.trace_id;

	for (int i = 0; i < 3; i++) {
		ids[i] = record[i];
		s->label_hash = mix(s->label_hash, record[i]);
	}
	return 0;
}

__noinline int find_label_places(struct scratch *s)
{
	if (!s)
		return false;

	struct slot_read read;
	const struct label_source *source =
		find_slot(&label_sources, nr_label_sets, &s->head.process, &read);

	if (!source)
		return false;
	s->label_places = source->places;
	return slot_is_intact(&source->seq, read.seq);
}

/* Call it with the thread's own registers in the cursor. */
__noinline int read_labels(struct scratch *s)
{
	if (!s || !find_label_places(s))
		return 0;
	s->label_hash = 0;
	__builtin_memset(&s->labels, 0, offsetof(struct label_record, labels));
	if (s->label_places.go_labels)
		read_go_labels(s);
	if (s->label_places.tls_model)
		read_thread_context(s);
	if (s->label_hash) {
		s->head.flags |= TRACE_LABELLED;
		s->head.hash = mix(s->head.hash, s->label_hash);
	}
	return 0;
}

/* Ahead of the trace. False if the ring is full. */
__noinline int send_labels(struct scratch *s)
{
	if (!s || !(s->head.flags & TRACE_LABELLED))
		return true;

	__u64 size = label_record_size(&s->labels);

	s->labels.type = RECORD_LABELS;
	s->labels.scratch = s->head.scratch;
	barrier_var(size);
	return size <= sizeof(s->labels) &&
	       !bpf_ringbuf_output(&records, &s->labels, size, BPF_RB_NO_WAKEUP);
}
