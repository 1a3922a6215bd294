#include "runtimes/perl/indexer/describe.h"

#include "indexer/code/accessors.h"
#include "indexer/code/tls.h"
#include "runtimes/perl/indexer/layouts.h"

#define LOOP_FUNCTION "Perl_runops_standard"
/* The fields that are sought are at least this far into the interpreter. */
#define MIN_LEVEL_FIELD 128
#define MIN_JUMP_FIELD 512

static bool read_field(const struct elf_file *elf, const struct elf_symbols *symbols,
		       const char *function, uint16_t least, __u16 *out)
{
	struct references references;

	accessor_read(elf, symbols, function, &references);
	return accessor_fields(&references, 0, least, out, 1);
}

/*
 * For a release that has no row. The interpreter's fields move often, and are read from accessors.
 * Contexts seldom change, and the walker finds no sub in them if they have.
 */
static bool read_layout(const struct elf_file *elf, const struct elf_symbols *symbols,
			struct perl_layout *layout)
{
	uint16_t cop_to_level = layout->interpreter_level - layout->interpreter_cop;

	if (!read_field(elf, symbols, "Perl_caller_cx", MIN_LEVEL_FIELD,
			&layout->interpreter_level))
		return false;
	layout->interpreter_cop = layout->interpreter_level - cop_to_level;
	return read_field(elf, symbols, "perl_run", MIN_JUMP_FIELD, &layout->interpreter_jump);
}

static enum perl_fault find_layout(const struct elf_file *elf, const struct elf_symbols *symbols,
				   struct perl_config *config)
{
	struct reader version = elf_file_at(elf, elf_symbols_address(elf, "PL_version"));
	uint8_t release = reader_u8(&version);

	config->layout = *perl_nearest_layout(release);

	bool has_row = config->layout.release == release;

	config->layout.release = release;
	if (release < PERL_FIRST_RELEASE)
		return PERL_TOO_OLD;
	config->thread_key = elf_symbols_address(elf, "PL_thr_key");
	if (!config->thread_key) {
		config->cop = elf_symbols_address(elf, "PL_curcop");
		config->level = elf_symbols_address(elf, "PL_curstackinfo");
		config->jump = elf_symbols_address(elf, "PL_top_env");
		return config->cop && config->level && config->jump ? PERL_READABLE :
								      PERL_UNKNOWN_LAYOUT;
	}
	config->first_interpreter = elf_symbols_address(elf, "PL_curinterp");
	config->interpreter = tls_by_name(elf, "PL_current_context");
	return config->first_interpreter &&
			       (has_row || read_layout(elf, symbols, &config->layout)) ?
		       PERL_READABLE :
		       PERL_UNKNOWN_LAYOUT;
}

bool perl_describe(const struct elf_file *elf, const struct elf_symbols *symbols,
		   struct index_runtime *out)
{
	struct perl_file file;

	out->loop[0] = accessor_code(symbols, LOOP_FUNCTION);
	if (!out->loop[0].size || !elf_symbols_address(elf, "PL_version"))
		return false;
	out->loop[1] = accessor_code(symbols, "Perl_runops_debug");
	out->start = accessor_code(symbols, "perl_run");
	out->code_off = out->loop[0].file_off;
	memset(&file, 0, sizeof(file));
	file.code_vaddr = elf_symbols_address(elf, LOOP_FUNCTION);
	file.fault = find_layout(elf, symbols, &file.config);
	memcpy(out->facts, &file, sizeof(file));
	return true;
}
