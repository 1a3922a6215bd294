#include "runtimes/perfmap/jitdump.h"

#define MAGIC 0x4a695444 /* "JiTD" */
#define HEADER_SIZE 40
#define FLAG_CPU_COUNTER_TIMES 1
#define RECORD_HEAD_SIZE 16
#define RECORD_LOAD 0
#define RECORD_MOVE 1
/* A load's fields, and as much of its name as we keep. */
#define MAX_NEEDED (RECORD_HEAD_SIZE + 40 + JIT_MAX_NAME)

static uint64_t parse_header(struct jitdump *dump, struct reader r)
{
	uint32_t magic = reader_u32(&r);

	reader_u32(&r); /* the version */

	uint32_t size = reader_u32(&r);

	reader_take(&r, 20); /* the machine, padding, the pid and the time */
	dump->has_times = !(reader_u64(&r) & FLAG_CPU_COUNTER_TIMES);
	if (r.failed)
		return 0;
	dump->damaged = magic != MAGIC || size < HEADER_SIZE;
	dump->past_header = true;
	return size;
}

/* Returns the record's size, or 0 if too little of it has been written. */
static uint64_t parse_record(struct jitdump *dump, struct reader r, struct jit_table *table)
{
	uint32_t type = reader_u32(&r);
	uint32_t size = reader_u32(&r);
	uint64_t stamp = reader_u64(&r), time_ns = dump->has_times ? stamp : 0;

	dump->damaged = !r.failed && size < RECORD_HEAD_SIZE;

	struct reader body = reader_sub(&r, MIN(size, MAX_NEEDED) - (uint64_t)RECORD_HEAD_SIZE);

	if (r.failed)
		return 0;
	reader_take(&body, 16); /* the pid, the thread and the address of the mapping */

	uint64_t start = reader_u64(&body);
	uint64_t moved_to = type == RECORD_MOVE ? reader_u64(&body) : 0;
	uint64_t code_size = reader_u64(&body);

	reader_u64(&body); /* a serial number */
	if (type == RECORD_LOAD && reader_left(&body))
		jit_table_add(table, start, code_size, time_ns, (const char *)body.data + body.pos,
			      reader_left(&body));
	else if (type == RECORD_MOVE && !body.failed)
		jit_table_move(table, start, moved_to, code_size, time_ns);
	return size;
}

uint64_t jitdump_parse(struct jitdump *dump, struct reader bytes, struct jit_table *table)
{
	uint64_t next = 0;

	for (uint64_t size = 1; size && !dump->damaged && next < bytes.len; next += size) {
		reader_seek(&bytes, next);
		size = dump->past_header ? parse_record(dump, bytes, table) :
					   parse_header(dump, bytes);
	}
	return next;
}
