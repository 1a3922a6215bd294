#include "indexer/dwarf/lines.h"

#include <dwarf.h>
#include <limits.h>

#define LENGTH_64_BIT 0xffffffff

/* DWARF 5, section 6.2.4. */
struct header {
	uint16_t version;
	uint8_t offset_size, instruction_size, line_range, opcode_base;
	int8_t line_base;
	const uint8_t *operand_counts; /* from opcode 1 on */
};

struct row {
	uint64_t vaddr, file;
	uint32_t line;
};

struct sequence {
	struct row now, last;
	bool started, discarded;
};

struct field {
	const char *text;
	uint64_t number;
};

static struct field read_field(const struct dwarf_lines *lines, const struct header *header,
			       struct reader *r, uint64_t form)
{
	switch (form) {
	case DW_FORM_string:
		return (struct field){ .text = reader_str(r) };
	case DW_FORM_line_strp:
		return (struct field){ .text = elf_string(lines->sections.line_str,
							  reader_uint(r, header->offset_size)) };
	case DW_FORM_strp:
		return (struct field){ .text = elf_string(lines->sections.str,
							  reader_uint(r, header->offset_size)) };
	case DW_FORM_udata:
		return (struct field){ .number = reader_uleb(r) };
	case DW_FORM_data1:
		return (struct field){ .number = reader_u8(r) };
	case DW_FORM_data2:
		return (struct field){ .number = reader_u16(r) };
	case DW_FORM_data4:
		return (struct field){ .number = reader_u32(r) };
	case DW_FORM_data8:
		return (struct field){ .number = reader_u64(r) };
	case DW_FORM_data16:
		reader_take(r, 16);
		break;
	case DW_FORM_block:
		reader_take(r, reader_uleb(r));
		break;
	default:
		r->failed = true;
	}
	return (struct field){ 0 };
}

static void read_described_paths(struct dwarf_lines *lines, const struct header *header,
				 struct reader *r, typeof(lines->files) *out)
{
	uint8_t nr_fields = reader_u8(r);
	const struct reader first_format = *r;

	for (int i = 0; i < 2 * nr_fields; i++)
		reader_uleb(r);
	for (uint64_t left = reader_uleb(r); left && nr_fields && !r->failed; left--) {
		struct reader formats = first_format;
		struct dwarf_path path = { .name = "" };

		for (int i = 0; i < nr_fields; i++) {
			uint64_t content = reader_uleb(&formats);
			struct field field = read_field(lines, header, r, reader_uleb(&formats));

			if (content == DW_LNCT_path && field.text)
				path.name = field.text;
			if (content == DW_LNCT_directory_index)
				path.dir = field.number;
		}
		vec_push(out, path);
	}
}

/* Before version 5, directory 0 is the unit's own and there is no file 0. */
static void read_plain_paths(struct dwarf_lines *lines, struct reader *r)
{
	vec_push(&lines->dirs, (struct dwarf_path){ .name = lines->unit_dir ?: "" });
	for (const char *name; (name = reader_str(r)) && name[0];)
		vec_push(&lines->dirs, (struct dwarf_path){ .name = name });
	vec_push(&lines->files, (struct dwarf_path){ .name = "" });
	for (const char *name; (name = reader_str(r)) && name[0];) {
		vec_push(&lines->files, (struct dwarf_path){ .name = name, .dir = reader_uleb(r) });
		reader_uleb(r); /* time */
		reader_uleb(r); /* size */
	}
}

/* Narrows @program to the opcodes. */
static bool read_header(struct dwarf_lines *lines, struct reader *program, struct header *header)
{
	uint64_t length = reader_u32(program);

	header->offset_size = length == LENGTH_64_BIT ? 8 : 4;
	*program = reader_sub(program, length == LENGTH_64_BIT ? reader_u64(program) : length);
	header->version = reader_u16(program);
	if (header->version < 2 || header->version > 5)
		return false;
	if (header->version == 5)
		reader_u16(program); /* sizes of an address and a segment selector */

	struct reader r = reader_sub(program, reader_uint(program, header->offset_size));

	header->instruction_size = reader_u8(&r);
	if (header->version >= 4)
		reader_u8(&r); /* operations in an instruction */
	reader_u8(&r);	       /* default_is_stmt */
	header->line_base = (int8_t)reader_u8(&r);
	header->line_range = reader_u8(&r);
	header->opcode_base = reader_u8(&r);
	header->operand_counts = reader_take(&r, (uint64_t)header->opcode_base - 1);
	if (header->version == 5) {
		read_described_paths(lines, header, &r, &lines->dirs);
		read_described_paths(lines, header, &r, &lines->files);
	} else {
		read_plain_paths(lines, &r);
	}
	return !r.failed && header->line_range;
}

static const char *dir_name(const struct dwarf_lines *lines, uint64_t number)
{
	return number < lines->dirs.len ? lines->dirs.items[number].name : "";
}

uint32_t dwarf_lines_file(struct dwarf_lines *lines, uint64_t number)
{
	struct dwarf_path *file = number < lines->files.len ? &lines->files.items[number] : NULL;

	if (!file || file->id || !file->name[0])
		return file ? file->id : 0;

	const char *dir = file->name[0] == '/' ? "" : dir_name(lines, file->dir);
	const char *base = file->dir && dir[0] && dir[0] != '/' ? dir_name(lines, 0) : "";
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s%s%s%s%s", base, base[0] ? "/" : "", dir, dir[0] ? "/" : "",
		 file->name);
	file->id = source_table_string(lines->table, path);
	return file->id;
}

/* A row lasts until the next. Of several at one address, the last describes the instruction. */
static void end_row(struct dwarf_lines *lines, struct sequence *sequence)
{
	struct row last = sequence->last;

	if (!sequence->started) {
		sequence->discarded = dwarf_is_discarded(sequence->now.vaddr) ||
				      !elf_file_code(lines->elf, sequence->now.vaddr, 1).size;
	} else if (!sequence->discarded && sequence->now.vaddr > last.vaddr) {
		struct elf_code code =
			elf_file_code(lines->elf, last.vaddr, sequence->now.vaddr - last.vaddr);

		source_table_line(lines->table, code.file_off, code.size,
				  dwarf_lines_file(lines, last.file), last.line);
	}
	sequence->started = true;
	sequence->last = sequence->now;
}

static const struct sequence new_sequence = { .now = { .file = 1, .line = 1 } };

static void run_extended(struct dwarf_lines *lines, struct sequence *sequence, struct reader r)
{
	uint8_t opcode = reader_u8(&r);

	if (opcode == DW_LNE_end_sequence) {
		end_row(lines, sequence);
		*sequence = new_sequence;
	} else if (opcode == DW_LNE_set_address) {
		sequence->now.vaddr = reader_uint(&r, MIN(reader_left(&r), sizeof(uint64_t)));
	}
}

static void run_opcode(struct dwarf_lines *lines, const struct header *header,
		       struct sequence *sequence, struct reader *r)
{
	struct row *row = &sequence->now;
	uint8_t opcode = reader_u8(r);

	if (opcode >= header->opcode_base) {
		int special = opcode - header->opcode_base;

		row->vaddr += (uint64_t)(special / header->line_range) * header->instruction_size;
		row->line += (uint32_t)(header->line_base + special % header->line_range);
		end_row(lines, sequence);
		return;
	}
	switch (opcode) {
	case 0:
		run_extended(lines, sequence, reader_sub(r, reader_uleb(r)));
		break;
	case DW_LNS_copy:
		end_row(lines, sequence);
		break;
	case DW_LNS_advance_pc:
		row->vaddr += reader_uleb(r) * header->instruction_size;
		break;
	case DW_LNS_advance_line:
		row->line += (uint32_t)reader_sleb(r);
		break;
	case DW_LNS_set_file:
		row->file = reader_uleb(r);
		break;
	case DW_LNS_const_add_pc:
		row->vaddr += (uint64_t)((UINT8_MAX - header->opcode_base) / header->line_range) *
			      header->instruction_size;
		break;
	case DW_LNS_fixed_advance_pc:
		row->vaddr += reader_u16(r);
		break;
	default:
		for (int i = 0; i < header->operand_counts[opcode - 1]; i++)
			reader_uleb(r);
	}
}

bool dwarf_lines_read(struct dwarf_lines *lines, uint64_t offset)
{
	struct reader r = lines->sections.line;
	struct sequence sequence = new_sequence;
	struct header header;

	lines->dirs.len = lines->files.len = 0;
	reader_seek(&r, offset);
	if (!read_header(lines, &r, &header)) {
		lines->files.len = 0;
		return false;
	}
	while (reader_left(&r))
		run_opcode(lines, &header, &sequence, &r);
	return !r.failed;
}

void dwarf_lines_fini(struct dwarf_lines *lines)
{
	vec_fini(&lines->dirs);
	vec_fini(&lines->files);
}
