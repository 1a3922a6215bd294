/* A whole ELF file, through the indexer. What it writes must pass the agent's own check. */
#include "indexer/indexer.h"
#include "runtimes/runtime.h"
#include "tests/fuzz/fuzz.h"

void fuzz_one(const uint8_t *data, size_t size)
{
	AUTO(fd) int elf_fd = fuzz_file(data, size);
	AUTO(fd) int index_fd = fuzz_file("", 0);
	struct error err;

	if (indexer_write(elf_fd, -1, runtime_describe, index_fd, &err) == 0)
		FUZZ_CHECK(index_verify(index_fd, &err) == 0);
}

#define LIBRARY(flags)                                                                 \
	"echo 'int g(char *); int f(int n) { return g(__builtin_alloca(n)) + 1; }' | " \
	"cc -x c - -O2 -fPIC -shared -Wl,-z,noseparate-code,-z,norelro -o \"$SEED\" " flags

/* It has the symbols and the accessors by which an interpreter is recognised. */
#define INTERPRETER(source) \
	"echo '" source     \
	"' | cc -x c - -w -O2 -fPIC -shared -s -Wl,-z,noseparate-code,-z,norelro -o \"$SEED\""

void fuzz_seeds(void)
{
	fuzz_seed_shell(LIBRARY(""));
	fuzz_seed_shell(INTERPRETER(
		"long executor_globals[99]; char v[] = \"X-Powered-By: PHP/9.9\"; execute_ex() {} "
		"zend_execute() {} zend_is_executing(long *p) { return p[60]; } "
		"_zend_bailout(long *p) { return p[50]; } "
		"zend_get_executed_filename_ex(long *p) { return p[20]; }"));
	fuzz_seed_shell(INTERPRETER(
		"char PL_version = 99; long PL_thr_key, PL_curinterp; __thread long PL_current_context; "
		"Perl_runops_standard() { return PL_current_context; } "
		"Perl_caller_cx(long *p) { return p[28]; } perl_run(long *p) { return p[99]; }"));
	fuzz_seed_shell(INTERPRETER(
		"int ruby_api_version[] = { 3, 4 }; static __thread long **volatile ec; "
		"static volatile long ids[3]; static __attribute__((noinline)) run() { return ids[1]; } "
		"rb_thread_current() { return ec[6][2]; } rb_id2str() { return ids[0] + ids[2]; } "
		"rb_during_gc(unsigned **p) { return p[9][4] >> 5; } "
		"rb_iseq_eval() { return run(); } rb_iseq_eval_main() { return run() + 1; }"));
	fuzz_seed_shell(LIBRARY("-g -fno-asynchronous-unwind-tables"));
	fuzz_seed_shell(LIBRARY("-s -fno-asynchronous-unwind-tables"));
}
