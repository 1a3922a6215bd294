/* What BPF and user space share about the labels that a program gives its own threads. */
#pragma once

#include "bpf/abi/shared.h"
#include "bpf/abi/tls.h"

#define MAX_PROGRAM_LABELS 16

/* Both are padded with NULs. A longer key is left out, and a longer value is cut. */
struct program_label {
	char key[48];
	char value[80];
};

/* It comes ahead of a trace that has TRACE_LABELLED, and is cut after its last label. */
struct label_record {
	__u16 type;
	__u16 scratch;
	__u32 nr_labels;
	__u8 trace_id[16], span_id[8]; /* OpenTelemetry's; all zeroes for none */
	struct program_label labels[MAX_PROGRAM_LABELS];
};

static inline __u64 label_record_size(const struct label_record *record)
{
	return __builtin_offsetof(struct label_record, labels) +
	       (__u64)record->nr_labels * sizeof(struct program_label);
}

/* Where one process keeps its labels, in one of the TABLE_WAYS slots that its pid picks. */
struct label_source {
	__u32 seq; /* odd while it is being written */
	__u32 reserved;
	struct process_key key;
	struct label_places {
		__u64 tls_at;
		__u16 go_curg, go_labels; /* the offsets of m.curg and g.labels; 0 for none */
		__u8 go_has_map;	  /* before Go 1.24 */
		__u8 tls_model;
		__u8 has_glibc_dtv;
		__u8 reserved;
	} places;
};

_Static_assert(sizeof(struct label_record) == 32 + 128 * MAX_PROGRAM_LABELS, "layout changed");
_Static_assert(sizeof(struct label_source) == 40, "label_source layout changed");
