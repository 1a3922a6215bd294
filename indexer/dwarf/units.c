#include "indexer/dwarf/units.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/map.h"
#include "indexer/dwarf/lines.h"

#define MAX_DEPTH 512
#define UNNAMED_CALL "[inlined]"
/* libdw frees nothing until it is closed, so it is opened anew after this much of .debug_info. */
#define BATCH_BYTES (8 << 20)

struct walk {
	const struct dwarf_image *image, *shared_image;
	Dwarf *dwarf, *shared;
	struct dwarf_lines lines;
	struct map callees; /* from an inlined function's entry to its first line and name's id */
	bool types_hold_code;
	size_t nr_sound_units;
};

/* Where an entry is. */
struct nesting {
	uint32_t scope; /* 0 outside code */
	unsigned int depth;
	bool in_function;
};

static void close_dwarf(struct walk *walk)
{
	dwarf_end(TAKE(walk->dwarf));
	dwarf_end(TAKE(walk->shared));
	map_fini(&walk->callees);
	dwarf_image_release(walk->image);
	dwarf_image_release(walk->shared_image);
}

static void cleanup_walk(struct walk *walk)
{
	close_dwarf(walk);
	dwarf_lines_fini(&walk->lines);
}

static int reopen_dwarf(struct walk *walk, struct error *err)
{
	close_dwarf(walk);
	walk->dwarf = dwarf_begin_elf(walk->image->elf, DWARF_C_READ, NULL);
	if (!walk->dwarf)
		return error_msg(err, -EBADMSG, "read DWARF: %s", dwarf_errmsg(-1));
	if (walk->shared_image->elf)
		walk->shared = dwarf_begin_elf(walk->shared_image->elf, DWARF_C_READ, NULL);
	if (walk->shared)
		dwarf_setalt(walk->dwarf, walk->shared);
	return 0;
}

static const char *name_of(Dwarf_Die *die)
{
	static const unsigned int best_first[] = { DW_AT_linkage_name, DW_AT_MIPS_linkage_name,
						   DW_AT_name };
	const char *name = NULL;
	Dwarf_Attribute attr;

	for (size_t i = 0; i < ARRAY_SIZE(best_first) && !name; i++)
		name = dwarf_formstring(dwarf_attr_integrate(die, best_first[i], &attr));
	return name;
}

static struct source_scope function_of(struct walk *walk, Dwarf_Die *die, const char *fallback)
{
	Dwarf_Attribute attr;
	Dwarf_Word line = 0;

	dwarf_formudata(dwarf_attr_integrate(die, DW_AT_decl_line, &attr), &line);
	return (struct source_scope){
		.name = source_table_string(walk->lines.table, name_of(die) ?: fallback),
		.start_line = (uint32_t)line,
	};
}

static struct source_scope callee_of(struct walk *walk, Dwarf_Die *call)
{
	Dwarf_Attribute attr;
	Dwarf_Die origin;

	if (!dwarf_formref_die(dwarf_attr(call, DW_AT_abstract_origin, &attr), &origin))
		origin = *call;

	uint64_t known = map_get_num(&walk->callees, (uintptr_t)origin.addr);

	if (known)
		return (struct source_scope){ .name = (uint32_t)known,
					      .start_line = (uint32_t)(known >> 32) };

	struct source_scope scope = function_of(walk, &origin, UNNAMED_CALL);

	if (scope.name)
		map_put_num(&walk->callees, (uintptr_t)origin.addr,
			    (uint64_t)scope.start_line << 32 | scope.name);
	return scope;
}

static uint64_t number_of(Dwarf_Die *die, unsigned int name, uint64_t otherwise)
{
	Dwarf_Attribute attr;
	Dwarf_Word value;

	return dwarf_formudata(dwarf_attr(die, name, &attr), &value) == 0 ? value : otherwise;
}

static uint32_t new_scope(struct walk *walk, Dwarf_Die *die, uint32_t parent)
{
	struct source_scope scope = parent ? callee_of(walk, die) : function_of(walk, die, NULL);

	if (parent) {
		scope.parent = parent;
		scope.call_file =
			dwarf_lines_file(&walk->lines, number_of(die, DW_AT_call_file, UINT64_MAX));
		scope.call_line = (uint32_t)number_of(die, DW_AT_call_line, 0);
	}
	return source_table_scope(walk->lines.table, scope);
}

/* Returns 0 for an entry that has no code. */
static uint32_t add_scope(struct walk *walk, Dwarf_Die *die, uint32_t parent)
{
	Dwarf_Addr base, start, end;
	uint32_t scope = 0;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
		struct elf_code code = elf_file_code(walk->lines.elf, start, end - start);

		if (dwarf_is_discarded(start) || end < start || !code.size)
			continue;
		scope = scope ?: new_scope(walk, die, parent);
		source_table_cover(walk->lines.table, scope, code.file_off, code.size);
	}
	return scope;
}

/* Returns whether there may be code among the entry's children, and says where they are. */
static bool visit(struct walk *walk, Dwarf_Die *die, struct nesting *inside)
{
	switch (dwarf_tag(die)) {
	case DW_TAG_subprogram:
		if (dwarf_hasattr(die, DW_AT_declaration))
			return false;
		/* One that has no code of its own can still hold a lambda that has. */
		inside->scope = add_scope(walk, die, 0);
		inside->in_function = true;
		return true;
	case DW_TAG_inlined_subroutine:
		inside->scope = inside->scope ? add_scope(walk, die, inside->scope) : 0;
		return inside->scope;
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
	case DW_TAG_enumeration_type:
	case DW_TAG_interface_type:
		return inside->in_function || walk->types_hold_code;
	case DW_TAG_lexical_block:
	case DW_TAG_try_block:
	case DW_TAG_catch_block:
	case DW_TAG_namespace:
	case DW_TAG_module:
		return true;
	default:
		return false;
	}
}

/* False if it met damage. */
static bool visit_children(struct walk *walk, Dwarf_Die *parent, struct nesting nesting)
{
	Dwarf_Die die;
	int code = ++nesting.depth > MAX_DEPTH ? -1 : dwarf_child(parent, &die);

	for (; code == 0; code = dwarf_siblingof(&die, &die)) {
		struct nesting inside = nesting;

		if (visit(walk, &die, &inside) && !visit_children(walk, &die, inside))
			return false;
	}
	return code > 0;
}

/* Most entries of a C++ unit declare members, whose definitions are outside their types. */
static bool types_may_hold_code(Dwarf_Die *unit)
{
	int language = dwarf_srclang(unit);

	return language != DW_LANG_C_plus_plus && language != DW_LANG_C_plus_plus_11 &&
	       language != DW_LANG_C_plus_plus_14;
}

static void read_unit(struct walk *walk, Dwarf_Off die_offset)
{
	Dwarf_Attribute attr;
	Dwarf_Die unit;
	int tag = dwarf_offdie(walk->dwarf, die_offset, &unit) ? dwarf_tag(&unit) : 0;

	if (tag != DW_TAG_compile_unit && tag != DW_TAG_skeleton_unit)
		return;
	walk->types_hold_code = types_may_hold_code(&unit);
	walk->lines.unit_dir = dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attr));

	bool sound = dwarf_lines_read(&walk->lines, number_of(&unit, DW_AT_stmt_list, UINT64_MAX));

	/* Lines without their inlined calls would be charged to the wrong functions. */
	if (visit_children(walk, &unit, (struct nesting){ 0 }) && sound) {
		source_table_flush(walk->lines.table);
		walk->nr_sound_units++;
	} else {
		source_table_discard(walk->lines.table);
	}
}

int dwarf_units_read(const struct elf_file *elf, const struct dwarf_image *image,
		     const struct dwarf_image *shared, struct source_table *table,
		     struct error *err)
{
	AUTO(walk)
	struct walk walk = {
		.image = image,
		.shared_image = shared,
		.lines = { .sections = { image->sections[DWARF_LINE],
					 image->sections[DWARF_LINE_STR],
					 image->sections[DWARF_STR] },
			   .elf = elf,
			   .table = table },
	};
	size_t header_size;

	for (Dwarf_Off at = 0, next, batch_end = 0;; at = next) {
		if (at >= batch_end) {
			if (reopen_dwarf(&walk, err) < 0)
				return error_code(err);
			batch_end = at + BATCH_BYTES;
		}
		if (dwarf_nextcu(walk.dwarf, at, &next, &header_size, NULL, NULL, NULL) != 0 ||
		    next <= at)
			break;
		read_unit(&walk, at + header_size);
	}
	return walk.nr_sound_units ? 0 : error_msg(err, -EBADMSG, "every DWARF unit is damaged");
}
