/* detours WAY MS: burns CPU at the end of one of the unusual ways in which a stack can grow. */
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

#include "workload.h"

static int burn_ms;
static char other_stack[1 << 16];

FRAME void burn(void)
{
	/* Not spin(), which debug information would show as a frame. */
	FOR_CPU_MS(burn_ms)
		for (int i = 0; i < 500000; i++)
			__asm__ volatile("");
}

FRAME void on_second(int number)
{
	burn();
}

FRAME void on_first(int number)
{
	raise(SIGUSR2);
}

FRAME void nested(void)
{
	signal(SIGUSR1, on_first);
	signal(SIGUSR2, on_second);
	raise(SIGUSR1);
}

FRAME void alternate(void)
{
	sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) }, NULL);
	sigaction(SIGUSR2, &(struct sigaction){ .sa_handler = on_second, .sa_flags = SA_ONSTACK },
		  NULL);
	raise(SIGUSR2);
}

FRAME void realigned(void)
{
	char aligned[64] __attribute__((aligned(128)));
	char *sized = __builtin_alloca(burn_ms);

	__asm__ volatile("" : : "r"(aligned), "r"(sized) : "memory");
	burn();
}

__attribute__((noreturn)) FRAME void never_returns(void)
{
	burn();
	exit(0);
}

FRAME void last_call(void)
{
	never_returns();
}

FRAME void jump_back(jmp_buf to)
{
	longjmp(to, 1);
}

FRAME void jumped(void)
{
	jmp_buf here;

	if (!setjmp(here))
		jump_back(here);
	burn();
}

FRAME void coroutine(void)
{
	ucontext_t back, context;

	getcontext(&context);
	context.uc_stack = (stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) };
	context.uc_link = &back;
	makecontext(&context, burn, 0);
	swapcontext(&back, &context);
}

#ifdef __aarch64__
/* stp x29, x30, [sp, #-32]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #32; ret */
static const unsigned int code[] = { 0xa9be7bfd, 0x910003fd, 0xd63f0000, 0xa8c27bfd, 0xd65f03c0 };
#else
/* push %rbp; mov %rsp, %rbp; sub $32, %rsp; call *%rdi; leave; ret */
static const char code[] = "\x55\x48\x89\xe5\x48\x83\xec\x20\xff\xd7\xc9\xc3";
#endif

FRAME void emitted(void)
{
	void *page = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(page, code, sizeof(code));
	__builtin___clear_cache(page, (char *)page + sizeof(code));
	((void (*)(void (*)(void)))page)(burn);
}

FRAME void in_vdso(void)
{
	struct timespec now;

	FOR_CPU_MS(burn_ms)
		for (int i = 0; i < 50000; i++)
			clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

/* With LD_BIND_NOT in the environment, every call goes through the loader. */
FRAME void through_plt(void)
{
	FOR_CPU_MS(burn_ms)
		for (int i = 0; i < 5000; i++)
			__asm__ volatile("" : : "r"(labs(i)));
}

#ifdef __x86_64__
static void *volatile *labs_slot;
static void *real_labs;

static void leave_plt(int number)
{
	*labs_slot = real_labs;
}

/* Some processors are seldom interrupted on a lone jump, so the entry jumps to itself a while. */
FRAME void in_plt(void)
{
	struct timeval time = { burn_ms / 1000, burn_ms % 1000 * 1000L };
	void *entry;

	real_labs = dlsym(RTLD_DEFAULT, "labs");
	__asm__ volatile("" : : "r"(labs(0)));
	__asm__("leaq labs@PLT(%%rip), %0; leaq _GLOBAL_OFFSET_TABLE_(%%rip), %1"
		: "=r"(entry), "=r"(labs_slot));
	while (*labs_slot != real_labs)
		labs_slot++;
	*labs_slot = entry;
	signal(SIGPROF, leave_plt);
	if (labs(setitimer(ITIMER_PROF, &(struct itimerval){ .it_value = time }, NULL)))
		abort();
}
#endif

#define WAY(function)                        \
	if (strcmp(argv[1], #function) == 0) \
	function()

int main(int argc, char **argv)
{
	burn_ms = atoi(argv[2]);
	WAY(nested);
	WAY(alternate);
	WAY(realigned);
	WAY(last_call);
	WAY(jumped);
	WAY(coroutine);
	WAY(emitted);
	WAY(in_vdso);
	WAY(through_plt);
#ifdef __x86_64__
	WAY(in_plt);
#endif
	return 0;
}
