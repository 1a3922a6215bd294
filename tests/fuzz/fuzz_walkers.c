/*
 * Each input as the memory of a PHP, a Ruby or a Perl, through its walker's own source; and as the
 * roles of the native frames that the calls are then placed among.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "runtimes/interpreted.h"
#include "runtimes/perl/indexer/layouts.h"
#include "runtimes/php/indexer/layouts.h"
#include "runtimes/remote.h"
#include "runtimes/ruby/indexer/layouts.h"
#include "tests/fuzz/fuzz.h"

#define BASE 0x10000000
#define NR_WORDS 256
#define AT(word) (BASE + 8 * (word))

/* The first word of an input. The interpreter's variables are at the words that follow. */
struct choice {
	uint8_t walker, release, end, nr_roles;
	uint8_t roles[4];
};

static void configure(const struct choice *choice, struct runtime_table *table)
{
	struct php_config php = { AT(1), *php_nearest_layout(704 + choice->release) };
	struct ruby_config ruby = { { 8, TLS_LOCAL_EXEC },
				    AT(2),
				    *ruby_nearest_layout(301 + choice->release),
				    .vm_heap = 8,
				    .collecting_flag = 1,
				    .vm_shapes = 16 };
	struct perl_config perl = { .first_interpreter = choice->release % 2 ? 0 : AT(4),
				    .cop = AT(1),
				    .level = AT(2),
				    .jump = AT(3),
				    .layout = *perl_nearest_layout(choice->release) };

	table->walker = choice->walker;
	if (table->walker == WALKER_PHP)
		memcpy(table->config, &php, sizeof(php));
	else if (table->walker == WALKER_RUBY)
		memcpy(table->config, &ruby, sizeof(ruby));
	else if (table->walker == WALKER_PERL)
		memcpy(table->config, &perl, sizeof(perl));
	else
		table->walker = WALKER_NONE;
}

static void weave(const struct choice *choice, const uint8_t *roles, struct runtime_stack *stack,
		  const struct symbols *symbols)
{
	struct native_stack native = { choice->nr_roles, choice->end % NR_STACK_ENDS };
	struct woven_frame frames[MAX_WOVEN_FRAMES];
	struct frame_set hidden = {};

	for (size_t i = 0; i < native.len; i++)
		native.roles[i] = roles[i] % (ROLE_START + 1);
	runs_place(stack, &native, choice->release % 3, &hidden);

	struct interpreted *calls = interpreted_new(stack, symbols);
	size_t len = interpreted_weave(calls, 0, native.len, &native.end, frames), nr_calls = 0;

	for (size_t i = 0; i < len; i++)
		if (frames[i].kind == WOVEN_CALL)
			FUZZ_CHECK(frames[i].nth == nr_calls++);
	FUZZ_CHECK(nr_calls == (calls ? calls->nr_calls : 0));
	for (size_t i = 0; i < nr_calls; i++)
		if (calls->calls[i].symbol)
			fuzz_touch(calls->calls[i].symbol->name);
	interpreted_free(calls);
}

void fuzz_one(const uint8_t *data, size_t size)
{
	static uint8_t *memory;
	struct remote_walk walk = { .table.key.pid = (uint32_t)getpid(),
				    .thread_pointer = BASE,
				    .sp = BASE + 1 };
	struct symbols symbols = {};
	struct choice choice;

	if (!memory)
		memory = mmap((void *)BASE, 8 * NR_WORDS, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	FUZZ_CHECK(memory == (void *)BASE);
	memset(memory, 0, 8 * NR_WORDS);
	memcpy(memory, data, MIN(size, 8 * NR_WORDS));
	memcpy(&choice, memory, sizeof(choice));
	configure(&choice, &walk.table);
	remote_walk_run(&walk);
	remote_walk_give_symbols(&walk, &symbols);
	if (walk.stack)
		weave(&choice, memory + offsetof(struct choice, roles), walk.stack, &symbols);
	remote_walk_fini(&walk);
	symbols_fini(&symbols);
}

static void add_seed(uint64_t words[NR_WORDS], enum runtime_walker walker, uint8_t release)
{
	struct choice choice = {
		walker, release, STACK_WHOLE, 4, { ROLE_NAMED, ROLE_LOOP, ROLE_FOREIGN, ROLE_LOOP }
	};

	memcpy(words, &choice, sizeof(choice));
	fuzz_seed(words, 8 * NR_WORDS);
}

/* Each has one call of a method, whose class, name and file are all the same string. */
void fuzz_seeds(void)
{
	/* clang-format off */
	uint64_t php[NR_WORDS] = {
		[53] = AT(9), [62] = AT(70),				/* the globals of 7.4 */
		[70] = AT(110), [73] = AT(80), [75] = PHP_CALL_TOP,	/* a frame */
		[80] = PHP_TYPE_USER, AT(100), AT(80), [87] = 1ULL << 32, AT(110), [97] = AT(100),
		[100] = 6ULL << 32, 1, 1, 'f', [113] = 7,
	};
	uint64_t ruby[NR_WORDS] = {
		[1] = AT(10), [10] = AT(20), 7, AT(20),			/* a context of 3.3 */
		[20] = AT(0), [22] = AT(45), [24] = AT(32),		/* a frame */
		[30] = AT(34), [32] = 0x11110001 | RUBY_FRAME_FINISH | RUBY_ENV_LOCAL,
		[34] = RUBY_MEMO_METHOD, AT(80), AT(38), [39] = AT(45),
		[45] = RUBY_MEMO_ISEQ, [47] = AT(50),
		[50] = 99ULL << 32, AT(0), [58] = AT(75), [60] = AT(75),
		[64] = AT(79), [66] = 2, AT(110), [71] = AT(45),
		[75] = RUBY_KIND_STRING, [77] = 1, 'f', 7,
		[80] = RUBY_KIND_CLASS, [99] = AT(75), [110] = 1,
	};
	uint64_t perl[NR_WORDS] = {
		[1] = AT(20), AT(10), AT(9),				/* 5.36 without threads */
		[11] = AT(30), [14] = 1ULL << 32,			/* a level */
		[24] = 7ULL << 32, [26] = AT(65),			/* a statement */
		[30] = PERL_CONTEXT_SUB, [39] = AT(45),
		[45] = AT(50), (uint64_t)PERL_TYPE_CODE << 32, [57] = AT(65), [62] = 1,
		[65] = AT(70), (uint64_t)PERL_TYPE_GLOB << 32, [74] = AT(80), AT(85),
		[80] = 3ULL << 32, 'f',
		[85] = AT(90), (uint64_t)(PERL_TYPE_HASH | PERL_HASH_HAS_AUX) << 32, [94] = AT(80),
	};
	/* clang-format on */

	add_seed(php, WALKER_PHP, 0);
	add_seed(ruby, WALKER_RUBY, 0);
	add_seed(ruby, WALKER_RUBY, 1);
	add_seed(ruby, WALKER_RUBY, 2);
	add_seed(perl, WALKER_PERL, 37);
}
