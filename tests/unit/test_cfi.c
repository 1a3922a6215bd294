#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <gelf.h>
#include <link.h>

#include "bpf/abi/arch.h"
#include "tests/unit/elf_fixture.h"

#define ASSEMBLE "cc -shared -nostdlib -x assembler"
#define FUNCTION(name, body)                                                          \
	".globl " name "; .type " name ", @function; " name ": .cfi_startproc; " body \
	"; .cfi_endproc; .size " name ", . - " name "\n"
#define DWARF_RDI 5
#define DWARF_R10 10

static void check_cfa(struct unwind_rule rule, enum unwind_kind kind, int reg, int offset)
{
	CHECK_EQ(rule.kind, kind);
	CHECK_EQ(rule.cfa_reg, reg);
	CHECK_EQ(rule.cfa_off, offset);
}

static const char plain_source[] = FUNCTION(
	"f", "nop; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16; nop; .cfi_remember_state;"
	     ".cfi_def_cfa_register rbp; .cfi_offset rbx, -24; .skip 70000; .cfi_restore_state;"
	     "nop; .cfi_restore rbp; nop") ".skip 200000\n" FUNCTION("g", "nop");

static void check_plain_rows(const char *path)
{
	AUTO(index) struct index *index = fixture_index(path);
	uint64_t f = fixture_offset(index, "f");
	struct unwind_rule body = fixture_rule(index, f + 70001);
	struct unwind_rule restored = fixture_rule(index, f + 70002);
	size_t size;

	check_cfa(fixture_rule(index, f), UNWIND_CFA, ARCH_REG_SP, 8);
	check_cfa(fixture_rule(index, f + 1), UNWIND_CFA, ARCH_REG_SP, 16);
	check_cfa(body, UNWIND_CFA, ARCH_REG_FP, 16);
	CHECK(body.ra_saved == SAVED_AT_CFA && body.ra_off == -8);
	CHECK_EQ(body.regs_saved, RULE_REGS_SAVED(SAVED_AT_CFA, SAVED_AT_CFA));
	CHECK(body.fp_off == -16 && body.aux_off == -24);
	check_cfa(restored, UNWIND_CFA, ARCH_REG_SP, 16);
	CHECK_EQ(restored.regs_saved, RULE_REGS_SAVED(SAVED_AT_CFA, SAVED_SAME));
	CHECK_EQ(fixture_rule(index, f + 70003).regs_saved, 0);
	CHECK_EQ(fixture_rule(index, f + 70004).kind, UNWIND_UNSUPPORTED);
	CHECK_EQ(index_rows(index, (f + 170000) >> GRANULE_SHIFT, &size)->nr_rows, 1);
	check_cfa(fixture_rule(index, fixture_offset(index, "g")), UNWIND_CFA, ARCH_REG_SP, 8);
}

TEST(cfi_rows_cross_granules_and_leave_gaps)
{
	check_plain_rows(fixture_build("lib", ASSEMBLE, plain_source));
}

TEST(cfi_is_found_without_section_headers)
{
	const char *styles[] = { ASSEMBLE " -Wl,--hash-style=gnu",
				 ASSEMBLE " -Wl,--hash-style=sysv" };

	for (size_t i = 0; i < ARRAY_SIZE(styles); i++) {
		const char *path = fixture_build("lib", styles[i], plain_source);
		AUTO(fd) int fd = open(path, O_WRONLY | O_CLOEXEC);

		CHECK_EQ(pwrite(fd, "\0", 2, offsetof(Elf64_Ehdr, e_shnum)), 2);
		check_plain_rows(path);
	}
}

TEST(cfi_falls_back_to_debug_frame_even_if_compressed)
{
	char source[1024];

	snprintf(source, sizeof(source), ".cfi_sections .debug_frame\n%s%s", plain_source,
		 ".rept 50; .cfi_startproc; nop; .cfi_endproc; .endr\n");
	check_plain_rows(fixture_build("lib", ASSEMBLE, source));
	check_plain_rows(
		fixture_build("lib", ASSEMBLE " -Wl,--compress-debug-sections=zlib", source));
	CHECK(fixture_shell("readelf -tW lib | grep -q ZLIB"));
}

/* One byte of code with the given directives in force. */
static struct unwind_rule rule_after(const char *directives)
{
	char source[512];

	snprintf(source, sizeof(source), FUNCTION("f", "nop; %s; nop"), directives);

	/* The linker complains about the cases that are wrong on purpose. */
	const char *path = fixture_build("lib", ASSEMBLE " 2>/dev/null", source);
	AUTO(index) struct index *index = fixture_index(path);

	return fixture_rule(index, fixture_offset(index, "f") + 1);
}

#define FP_AT_FP ".cfi_escape 0x10, 6, 2, 0x76, 0;"

TEST(cfi_follows_realigned_stacks)
{
	struct unwind_rule rule = rule_after(FP_AT_FP ".cfi_escape 0x0f, 3, 0x76, 0x78, 0x06;"
						      ".cfi_escape 0x10, 3, 2, 0x76, 0x70");

	check_cfa(rule, UNWIND_CFA_DEREF, ARCH_REG_FP, -8);
	CHECK_EQ(rule.regs_saved, RULE_REGS_SAVED(SAVED_AT_FP, SAVED_AT_FP));
	CHECK(rule.fp_off == 0 && rule.aux_off == -16);
	check_cfa(rule_after(".cfi_def_cfa r10, 0"), UNWIND_CFA, DWARF_R10, 0);
	CHECK_EQ(rule_after(FP_AT_FP ".cfi_def_cfa rsp, 8").regs_saved, 0);
}

TEST(cfi_follows_openssl_and_vfork)
{
	struct unwind_rule rule = rule_after(".cfi_escape 0x0f, 5, 0x77, 40, 0x06, 0x23, 8");

	check_cfa(rule, UNWIND_CFA_DEREF, ARCH_REG_SP, 40);
	CHECK_EQ(rule.cfa_add, 8);
	rule = rule_after(".cfi_def_cfa_offset 0; .cfi_register rip, rdi");
	check_cfa(rule, UNWIND_CFA, ARCH_REG_SP, 0);
	CHECK(rule.ra_saved == SAVED_IN_REG && rule.ra_off == DWARF_RDI);
}

TEST(cfi_marks_roots_and_what_it_cannot_follow)
{
	const char *unsupported[] = {
		".cfi_escape 0x0f, 4, 0x77, 8, 0x06, 0x06", /* two dereferences */
		".cfi_register rsp, r8",
		".cfi_offset rip, -40000",
		".cfi_escape 0x0b", /* restore_state with nothing remembered */
		".cfi_escape 0x3f", /* not an instruction */
	};

	CHECK_EQ(rule_after(".cfi_undefined rip").kind, UNWIND_ROOT);
	for (size_t i = 0; i < ARRAY_SIZE(unsupported); i++)
		CHECK_EQ(rule_after(unsupported[i]).kind, UNWIND_UNSUPPORTED);
	CHECK_EQ(rule_after(".cfi_offset rbp, -40000").regs_saved,
		 RULE_REGS_SAVED(SAVED_LOST, SAVED_SAME));
}

static void compare_saved(Dwarf_Frame *frame, int reg, int how, int offset)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	CHECK_EQ(dwarf_frame_register(frame, reg, room, &ops, &count), 0);
	if (count == 0) {
		/* libdw's default for %rbx is "undefined", so it cannot tell these apart. */
		CHECK(how == SAVED_SAME || how == SAVED_LOST);
	} else if (count == 2 && ops[0].atom == DW_OP_call_frame_cfa &&
		   ops[1].atom == DW_OP_plus_uconst) {
		CHECK_EQ(how, SAVED_AT_CFA);
		CHECK_EQ(offset, ops[1].number);
	} else {
		CHECK(how != SAVED_AT_CFA || offset == 0);
	}
}

/* Returns whether it was a plain rule. */
static bool compare_frame(Dwarf_Frame *frame, uint64_t vaddr, struct unwind_rule rule)
{
	Dwarf_Op *ops;
	size_t count;
	bool signal;

	dwarf_frame_info(frame, NULL, NULL, &signal);
	if (signal || rule.kind == UNWIND_ROOT || rule.kind == UNWIND_UNSUPPORTED) {
		CHECK_EQ(rule.kind == UNWIND_SIGNAL, signal);
		return false;
	}
	CHECK_EQ(dwarf_frame_cfa(frame, &ops, &count), 0);
	if (ops[0].atom == DW_OP_bregx)
		check_cfa(rule, UNWIND_CFA, (int)ops[0].number, (int)ops[0].number2);
	else if (count == 9) /* a PLT */
		check_cfa(rule, UNWIND_CFA, ARCH_REG_SP,
			  (int)vaddr % 16 >= ops[4].atom - DW_OP_lit0 ? 16 : 8);
	else
		check_cfa(rule, UNWIND_CFA_DEREF, ops[0].atom - DW_OP_breg0, (int)ops[0].number);
	compare_saved(frame, ARCH_REG_RA, rule.ra_saved, rule.ra_off);
	compare_saved(frame, ARCH_REG_FP, RULE_FP_SAVED(&rule), rule.fp_off);
	compare_saved(frame, ARCH_REG_AUX, RULE_AUX_SAVED(&rule), rule.aux_off);
	return true;
}

static void compare_with_libdw(const char *path)
{
	AUTO(index) struct index *index = fixture_index(path);
	AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);
	GElf_Phdr code = { 0 };
	size_t covered = 0, plain = 0;

	CHECK(cfi);
	for (int i = 0; code.p_type != PT_LOAD || !(code.p_flags & PF_X); i++)
		CHECK(gelf_getphdr(elf, i, &code));
	for (uint64_t i = 0; i < 20000; i++) {
		/* The first bytes are the PLT's. */
		uint64_t at = i < 256 ? i : check_random() % code.p_filesz;
		struct unwind_rule rule = fixture_rule(index, code.p_offset + at);
		Dwarf_Frame *frame;

		if (dwarf_cfi_addrframe(cfi, code.p_vaddr + at, &frame) != 0) {
			CHECK(rule.kind != UNWIND_CFA_DEREF); /* only a table gives that */
			continue;
		}
		covered++;
		plain += compare_frame(frame, code.p_vaddr + at, rule);
		free(frame);
	}
	CHECK(covered > 5000 && plain > covered * 99 / 100);
	dwarf_cfi_end(cfi);
	elf_end(elf);
}

TEST(cfi_agrees_with_libdw_on_system_libraries)
{
	const char *names[] = { "libc.so.6",	  "libm.so.6",	"ld-linux-x86-64.so.2",
				"libstdc++.so.6", "libdw.so.1", "libcrypto.so.3" };

	elf_version(EV_CURRENT);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		void *library = dlopen(names[i], RTLD_LAZY);
		struct link_map *map;

		if (!library && i > 2) {
			fprintf(stderr, "skipped a case: %s is not installed\n", names[i]);
			continue;
		}
		CHECK(library && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0);
		compare_with_libdw(map->l_name);
	}
}
