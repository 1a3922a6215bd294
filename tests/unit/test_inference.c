#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>

#include "indexer/rows/cfi.h"
#include "indexer/rows/inference.h"
#include "indexer/rows/landmarks.h"
#include "indexer/rows/plt.h"
#include "indexer/rows/x86/frame_state.h"
#include "tests/unit/elf_fixture.h"

#define FUNCTION(name, body) ".globl " name "; .type " name ", @function; " name ": " body "\n"
/* Names a place for fixture_offset(). A name with ".cold" in it is not taken for a function. */
#define HERE ".type here.cold, @function; here.cold: "
#define WITH_TABLE FUNCTION("tabled", ".cfi_startproc; ret; .cfi_endproc")

static struct unwind_rule rule_here(const char *source)
{
	AUTO(index)
	struct index *index = fixture_index(
		fixture_build("bare.so", "cc -shared -nostdlib -x assembler", source));

	return fixture_rule(index, fixture_offset(index, "here.cold"));
}

static void check_here(const char *source, int reg, int offset)
{
	struct unwind_rule rule = rule_here(source);

	CHECK_EQ(rule.kind, UNWIND_CFA);
	CHECK_EQ(rule.cfa_reg, reg);
	CHECK_EQ(rule.cfa_off, offset);
}

TEST(inference_follows_pushes_and_saved_registers)
{
	struct unwind_rule rule = rule_here(
		FUNCTION("f", "push %rbx; sub $32, %rsp; mov %rbp, 8(%rsp); xor %ebp, %ebp;" HERE
			      "mov 8(%rsp), %rbp; add $32, %rsp; pop %rbx; ret"));

	CHECK_EQ(rule.cfa_off, 48);
	CHECK_EQ(rule.regs_saved, RULE_REGS_SAVED(SAVED_AT_CFA, SAVED_AT_CFA));
	CHECK_EQ(rule.aux_off, -16);
	CHECK_EQ(rule.fp_off, -40);
}

TEST(inference_counts_from_another_register_after_realignment)
{
	check_here(FUNCTION("f", "push %rbp; mov %rsp, %rbp; and $-64, %rsp;" HERE "leave; ret"),
		   ARCH_REG_FP, 16);
	check_here(FUNCTION("f", "push %rbx; mov %rsp, %rbx; sub %rdi, %rsp;" HERE
				 "mov %rbx, %rsp; pop %rbx; ret"),
		   ARCH_REG_AUX, 16);
}

TEST(inference_does_not_run_on_after_a_call_that_never_returns)
{
	check_here(
		FUNCTION("f", "push %rax; call *%rdi; push %rbx;" HERE "call *%rsi; pop %rbx; ret"),
		ARCH_REG_SP, 16);
}

TEST(inference_reaches_the_cases_of_a_switch)
{
	check_here(FUNCTION("f", "sub $24, %rsp; jmp *%rdi;" HERE "add $24, %rsp; ret"),
		   ARCH_REG_SP, 32);
}

TEST(inference_carries_a_rule_past_the_end_of_its_table)
{
	check_here(FUNCTION("f", ".cfi_startproc; push %rbx; .cfi_def_cfa_offset 16; cld;"
				 ".cfi_endproc; syscall;" HERE "pop %rbx; ret"),
		   ARCH_REG_SP, 16);
}

TEST(inference_finds_the_root_of_a_new_thread)
{
	CHECK_EQ(rule_here(FUNCTION("f", "syscall; test %eax, %eax; jnz 1f; xor %ebp, %ebp;"
					 "pop %rdi;" HERE "call *%r9; hlt; 1: ret"))
			 .kind,
		 UNWIND_ROOT);
}

TEST(inference_stops_where_paths_disagree)
{
#define UNEVEN "1: push %rax; dec %edi;" HERE "jnz 1b; jmp *%rsi"
	CHECK_EQ(rule_here(WITH_TABLE FUNCTION("f", UNEVEN)).kind, UNWIND_UNSUPPORTED);
	CHECK_EQ(rule_here(FUNCTION("f", UNEVEN)).kind, UNWIND_NO_TABLE);
	CHECK_EQ(rule_here(WITH_TABLE FUNCTION("f", "push %rbp; mov %rsp, %rbp;" HERE "ret")).kind,
		 UNWIND_NO_TABLE);
}

struct agreement {
	size_t asked, answered, wrong;
};

/* Tables may note a save late, and a restore never: only two different slots disagree. */
static bool slots_differ(unsigned int a_saved, int a_off, unsigned int b_saved, int b_off)
{
	return a_saved == SAVED_AT_CFA && b_saved == SAVED_AT_CFA && a_off != b_off;
}

static void compare_at(const struct row_table *told, const struct row_table *inferred,
		       uint32_t file_off, struct agreement *sum)
{
	struct unwind_rule want, got;

	if (!row_table_find(told, file_off, &want) || want.kind != UNWIND_CFA)
		return;
	sum->asked++;
	if (!row_table_find(inferred, file_off, &got) || got.kind != UNWIND_CFA ||
	    got.cfa_reg != want.cfa_reg)
		return;
	sum->answered++;
	if (got.cfa_off != want.cfa_off ||
	    slots_differ(RULE_FP_SAVED(&got), got.fp_off, RULE_FP_SAVED(&want), want.fp_off) ||
	    slots_differ(RULE_AUX_SAVED(&got), got.aux_off, RULE_AUX_SAVED(&want), want.aux_off))
		sum->wrong++;
}

/* Infers rows as if the library had no tables, and asks both about random bytes of its code. */
static void compare_with_tables(const char *name)
{
	void *library = dlopen(name, RTLD_LAZY);
	struct link_map *map;

	CHECK(library && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0);

	AUTO(fd) int fd = open(map->l_name, O_RDONLY | O_CLOEXEC);
	AUTO(elf_file) struct elf_file elf = { 0 };
	AUTO(elf_symbols) struct elf_symbols symbols = { 0 };
	AUTO(row_table) struct row_table told = { 0 };
	AUTO(row_table) struct row_table inferred = { 0 };
	struct agreement sum = { 0 };
	struct error err;

	CHECK_EQ(elf_file_init(&elf, fd, &err), 0);
	elf_symbols_read(&symbols, &elf);
	cfi_add_rows(&elf, 0, &told);
	plt_add(&elf, &symbols, &inferred);
	landmarks_add(&elf, &symbols, &inferred);
	inference_add_rows(&elf, &symbols, UINT32_MAX, &inferred);

	const Elf64_Shdr *text = elf_file_section(&elf, ".text");

	for (int i = 0; i < 100000; i++)
		compare_at(&told, &inferred,
			   (uint32_t)(text->sh_offset + check_random() % text->sh_size), &sum);
	fprintf(stderr, "%s: %zu asked, %zu answered, %zu differ\n", name, sum.asked, sum.answered,
		sum.wrong);
	CHECK(sum.asked > 50000 && sum.answered > sum.asked * 85 / 100);
	CHECK(sum.wrong <= sum.answered / 200);
}

TEST(inference_agrees_with_the_tables_of_system_libraries)
{
	const char *names[] = { "libc.so.6", "libm.so.6", "libstdc++.so.6", "libdw.so.1",
				"libz.so.1" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		compare_with_tables(names[i]);
}
