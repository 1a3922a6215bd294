#include "indexer/rows/cfi.h"

#include <dwarf.h>

#include "base/cleanup.h"
#include "bpf/abi/arch.h"
#include "indexer/rows/cfi_row.h"
#include "indexer/rows/cfi_state.h"

#define FORMAT_MASK 0x0f

struct cie {
	struct cfi_common common;
	uint8_t address_encoding;
	bool has_augmentation_data;
};

struct fde {
	struct elf_code code;
	uint32_t cie;			    /* within frames.cies */
	uint32_t program_pos, program_size; /* within the section */
};

/* A section of frame entries while it is being read. */
struct frames {
	const struct elf_file *elf;
	enum row_layer layer;
	struct reader section;
	uint64_t vaddr;
	bool open_ended; /* other data may follow the entries */
	uint64_t max_fdes;
	struct map cie_by_pos; /* to its number plus one, or to UINT64_MAX if it is unusable */
	VEC(struct cie) cies;
	VEC(struct fde) fdes;
};

struct entry {
	struct reader body; /* what follows the id, at positions within the section */
	bool is_cie;
	uint64_t cie_pos;
};

/* A DW_EH_PE_ pointer, from a reader whose first byte is at @vaddr. */
static uint64_t read_pointer(const struct elf_file *elf, struct reader *r, uint8_t encoding,
			     uint64_t vaddr)
{
	uint8_t relative_to = encoding & ~FORMAT_MASK;
	uint64_t base = relative_to == DW_EH_PE_pcrel ? vaddr + r->pos : 0;

	r->failed |= relative_to != DW_EH_PE_pcrel && relative_to != DW_EH_PE_absptr;
	switch (encoding & FORMAT_MASK) {
	case DW_EH_PE_absptr:
		return base + reader_uint(r, ELF_SIZE(&elf->header, Addr));
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return base + reader_u64(r);
	case DW_EH_PE_udata4:
		return base + reader_u32(r);
	case DW_EH_PE_sdata4:
		return base + (uint64_t)(int32_t)reader_u32(r);
	case DW_EH_PE_udata2:
		return base + reader_u16(r);
	case DW_EH_PE_sdata2:
		return base + (uint64_t)(int16_t)reader_u16(r);
	case DW_EH_PE_uleb128:
		return base + reader_uleb(r);
	case DW_EH_PE_sleb128:
		return base + (uint64_t)reader_sleb(r);
	default:
		r->failed = true;
		return 0;
	}
}

/* The body comes back failed for a terminator, and for an entry that overruns the section. */
static struct entry read_entry(const struct frames *frames, struct reader *r)
{
	uint64_t length = reader_u32(r);
	bool wide = length == UINT32_MAX;

	if (wide)
		length = reader_u64(r);

	struct entry entry = { .body = *r };
	size_t id_pos = r->pos;

	entry.body.failed = !reader_take(r, length);
	entry.body.len = r->pos;
	if (frames->layer == LAYER_EH_FRAME) {
		uint32_t id = reader_u32(&entry.body);

		entry.is_cie = id == 0;
		entry.cie_pos = id_pos - id;
	} else {
		entry.cie_pos = reader_uint(&entry.body, wide ? 8 : 4);
		entry.is_cie = entry.cie_pos == (wide ? UINT64_MAX : UINT32_MAX);
	}
	return entry;
}

static bool read_augmentation(const struct elf_file *elf, struct cie *cie, const char *letters,
			      struct reader *r)
{
	if (letters[0] != 'z')
		return letters[0] == '\0';

	struct reader data = reader_sub(r, reader_uleb(r));

	cie->has_augmentation_data = true;
	for (letters++; *letters && !data.failed; letters++) {
		if (*letters == 'R')
			cie->address_encoding = reader_u8(&data);
		else if (*letters == 'P')
			read_pointer(elf, &data, reader_u8(&data) & FORMAT_MASK, 0);
		else if (*letters == 'L')
			reader_u8(&data);
		else if (*letters == 'S')
			cie->common.signal_frame = true;
		else if (!ARCH_SIGNS_RETURNS || (*letters != 'B' && *letters != 'G'))
			return false; /* those two say that it signs by key B, or tags its stack */
	}
	return !data.failed;
}

static bool read_cie(const struct elf_file *elf, struct reader r, struct cie *cie)
{
	uint8_t version = reader_u8(&r);
	const char *augmentation = reader_str(&r);

	if (!augmentation || (version != 1 && version != 3 && version != 4))
		return false;
	if (version == 4) {
		uint8_t address_size = reader_u8(&r), segment_selector_size = reader_u8(&r);

		if (address_size != ELF_SIZE(&elf->header, Addr) || segment_selector_size != 0)
			return false;
	}
	cie->common.is_i386 = elf_is_32_bit(&elf->header);
	cie->common.code_align = reader_uleb(&r);
	cie->common.data_align = reader_sleb(&r);
	cie->common.ra_register = version == 1 ? reader_u8(&r) : reader_uleb(&r);
	if (!read_augmentation(elf, cie, augmentation, &r))
		return false;

	struct cfi_state state;

	cfi_state_init(&state, &cie->common);
	if (cfi_state_run(&state, &r) != UINT64_MAX)
		return false;
	cie->common.initial = state.row;
	return !r.failed;
}

static const struct cie *find_cie(struct frames *frames, uint64_t pos)
{
	uint64_t known = map_get_num(&frames->cie_by_pos, pos);

	if (!known) {
		struct reader r = frames->section;
		struct cie cie = { 0 };

		reader_seek(&r, pos);

		struct entry entry = read_entry(frames, &r);

		known = UINT64_MAX;
		if (entry.is_cie && read_cie(frames->elf, entry.body, &cie)) {
			vec_push(&frames->cies, cie);
			known = frames->cies.len;
		}
		map_put_num(&frames->cie_by_pos, pos, known);
	}
	return known > frames->cies.len ? NULL : &frames->cies.items[known - 1];
}

static void add_fde(struct frames *frames, struct entry entry)
{
	const struct cie *cie = find_cie(frames, entry.cie_pos);
	struct reader *r = &entry.body;

	if (!cie)
		return;

	uint64_t vaddr = read_pointer(frames->elf, r, cie->address_encoding, frames->vaddr);
	uint64_t size = read_pointer(frames->elf, r, cie->address_encoding & FORMAT_MASK, 0);
	struct elf_code code = elf_file_code(frames->elf, vaddr, size);

	if (cie->has_augmentation_data)
		reader_take(r, reader_uleb(r));
	/* Linkers leave the entries of discarded functions at address 0. */
	if (!r->failed && vaddr && code.size)
		vec_push(&frames->fdes, (struct fde){ code, (uint32_t)(cie - frames->cies.items),
						      (uint32_t)r->pos, (uint32_t)reader_left(r) });
}

static void find_fdes(struct frames *frames)
{
	struct reader r = frames->section;

	r.len = MIN(r.len, UINT32_MAX);
	for (uint64_t seen = 0; reader_left(&r) && seen < frames->max_fdes;) {
		struct entry entry = read_entry(frames, &r);

		if (entry.body.failed && frames->open_ended)
			break;
		if (!entry.body.failed && !entry.is_cie) {
			add_fde(frames, entry);
			seen++;
		}
	}
}

static void add_fde_rows(const struct frames *frames, const struct fde *fde,
			 struct row_table *table)
{
	static const struct unwind_rule unsupported = { .kind = UNWIND_UNSUPPORTED };
	struct reader program =
		reader_of(frames->section.data + fde->program_pos, fde->program_size);
	struct cfi_state state;

	cfi_state_init(&state, &frames->cies.items[fde->cie].common);
	for (uint32_t done = 0; done < fde->code.size;) {
		uint64_t advance = cfi_state_run(&state, &program);
		uint32_t row_end = done + (uint32_t)MIN(advance, fde->code.size - done);

		while (done < row_end) {
			uint64_t size = row_end - done;
			struct unwind_rule rule = unsupported;

			if (!program.failed)
				rule = cfi_state_rule(&state, fde->code.vaddr + done, &size);
			cfi_row_add(frames->elf, table, frames->layer, fde->code.file_off + done,
				    (uint32_t)size, &rule);
			done += (uint32_t)size;
		}
	}
}

static int compare_fdes(const void *left, const void *right)
{
	const struct fde *a = left, *b = right;

	if (a->code.file_off != b->code.file_off)
		return COMPARE(a->code.file_off, b->code.file_off);
	return COMPARE(a->program_pos, b->program_pos);
}

static void add_section(struct frames *frames, uint64_t root_vaddr, struct row_table *table)
{
	uint32_t covered = 0;

	find_fdes(frames);
	vec_sort(&frames->fdes, compare_fdes);
	vec_for_each(fde, &frames->fdes) {
		if (fde->code.file_off + fde->code.size <= covered)
			continue;
		covered = fde->code.file_off + fde->code.size;
		vec_push(&table->functions,
			 (struct index_extent){ fde->code.file_off, fde->code.size });
		if (fde->code.vaddr == root_vaddr)
			row_table_add(table, frames->layer, fde->code.file_off, fde->code.size,
				      &(struct unwind_rule){ .kind = UNWIND_ROOT });
		else
			add_fde_rows(frames, fde, table);
	}
	map_fini(&frames->cie_by_pos);
	vec_fini(&frames->cies);
	vec_fini(&frames->fdes);
}

/* .eh_frame_hdr gives the start of .eh_frame and usually a count, but never a size. */
static void locate_by_header(struct frames *frames)
{
	const Elf64_Phdr *segment = elf_file_segment(frames->elf, PT_GNU_EH_FRAME);

	if (!segment)
		return;

	struct reader r = elf_file_bytes(frames->elf, segment->p_offset, segment->p_filesz);
	uint8_t version = reader_u8(&r);
	uint8_t start_encoding = reader_u8(&r);
	uint8_t count_encoding = reader_u8(&r);

	reader_u8(&r); /* the encoding of the search table */
	frames->vaddr = read_pointer(frames->elf, &r, start_encoding, segment->p_vaddr);
	if (r.failed || version != 1)
		return;
	frames->section = elf_file_at(frames->elf, frames->vaddr);
	frames->open_ended = true;

	uint64_t count = read_pointer(frames->elf, &r, count_encoding, segment->p_vaddr);

	if (!r.failed && count)
		frames->max_fdes = count;
}

void cfi_add_rows(const struct elf_file *elf, uint64_t root_vaddr, struct row_table *table)
{
	const Elf64_Shdr *section = elf_file_section(elf, ".eh_frame");
	struct frames eh_frame = {
		.elf = elf,
		.layer = LAYER_EH_FRAME,
		.section = elf_file_contents(elf, section),
		.vaddr = section ? section->sh_addr : 0,
		.max_fdes = UINT64_MAX,
	};

	if (!eh_frame.section.len)
		locate_by_header(&eh_frame);
	add_section(&eh_frame, root_vaddr, table);

	AUTO(bytes) struct bytes inflated = { 0 };
	struct frames debug_frame = {
		.elf = elf,
		.layer = LAYER_DEBUG_FRAME,
		.section = elf_file_inflate(elf, elf_file_section(elf, ".debug_frame"), &inflated),
		.max_fdes = UINT64_MAX,
	};

	add_section(&debug_frame, root_vaddr, table);
}
