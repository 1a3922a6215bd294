// Threads that allocate, throw, load libraries, wait and signal each other, and that abort if any
// result, register or wait is not as it should be. It ends with its input.
#include <dlfcn.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#define CHECK(cond) ((cond) ? (void)0 : (dprintf(2, "failed: %s\n", #cond), abort()))

static const int THREADS = 4;
static std::atomic<pthread_t> threads[THREADS];
static std::atomic<long> sent, received, finished;
static std::atomic<bool> done;
static thread_local volatile long handled;

static size_t compute(int seed)
{
	std::map<int, std::string> words;
	size_t sum = 0;

	for (int i = 0; i < 500; i++)
		words[(i * 7919 + seed) % 211] += std::string(i % 90, char('a' + i % 26));
	for (auto &word : words) {
		try {
			if (word.first % 50 == 0)
				throw std::runtime_error(word.second);
			sum = sum * 31 + std::hash<std::string>()(word.second);
		} catch (const std::exception &error) {
			sum += strlen(error.what());
		}
	}
	return sum;
}

// Spins with @in in the vector registers, the red zone and some of the scratch registers.
extern "C" void hold(const char *in, char *out);
asm(R"(
	.text
hold:	.cfi_startproc
	.irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
	vmovdqu \n*32(%rdi), %ymm\n
	mov 512+\n*8(%rdi), %rax
	mov %rax, -128+\n*8(%rsp)
	.endr
	.irp n,8,9,10,11
	mov 576+\n*8(%rdi), %r\n
	.endr
	mov $1000000, %ecx
1:	dec %ecx
	jnz 1b
	.irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
	vmovdqu %ymm\n, \n*32(%rsi)
	mov -128+\n*8(%rsp), %rax
	mov %rax, 512+\n*8(%rsi)
	.endr
	.irp n,8,9,10,11
	mov %r\n, 576+\n*8(%rsi)
	.endr
	vzeroupper
	ret
	.cfi_endproc
)");

static void check_registers(long round)
{
	char in[672], out[sizeof(in)];
	volatile int *error = &errno;

	for (size_t i = 0; i < sizeof(in); i++)
		in[i] = char(i * 13 + round);
	*error = 12345;
	hold(in, out);
	CHECK(*error == 12345);
	CHECK(memcmp(in, out, sizeof(in)) == 0);
}

template <typename Wait> static void check_wait(Wait wait)
{
	auto start = std::chrono::steady_clock::now();
	long before = handled;

	if (wait() != 0)
		CHECK(errno == EINTR && handled != before);
	else
		CHECK(std::chrono::steady_clock::now() - start >= std::chrono::milliseconds(1));
}

static void work(int nth, bool waits)
{
	std::vector<char> alternate(65536);
	stack_t stack = { alternate.data(), 0, alternate.size() };
	size_t expected = compute(nth);
	int epoll = epoll_create1(0);
	sigset_t set;
	epoll_event event;

	sigaltstack(&stack, nullptr);
	raise(SIGUSR2); // blocked, and fatal if it ever is not
	threads[nth] = pthread_self();
	for (long round = 0; !done; round++) {
		CHECK(compute(nth) == expected);
		check_registers(round);
		if (waits && round % 8 == 0) {
			check_wait([] { return usleep(1000); });
			check_wait([&] { return epoll_wait(epoll, &event, 1, 1); });
		}
		if (nth == 1 && round % 4 == 0)
			CHECK(dlclose(dlopen("libresolv.so.2", RTLD_NOW)) == 0);
		if (pthread_t next = threads[(nth + 1) % THREADS])
			sent += pthread_kill(next, SIGRTMIN) == 0;
		sigprocmask(SIG_BLOCK, nullptr, &set);
		CHECK(sigismember(&set, SIGUSR2) && !sigismember(&set, SIGTERM));
		CHECK(sigaltstack(nullptr, &stack) == 0 && stack.ss_sp == alternate.data());
		if (nth == 0) {
			pollfd input = { 0, POLLIN, 0 };

			done = poll(&input, 1, 0) > 0;
		}
	}
	finished++;
	for (int i = 0; i < 20000 && (finished < THREADS || received != sent); i++)
		usleep(1000);
	CHECK(received == sent);
}

int main(int argc, char **argv)
{
	std::vector<std::thread> others;
	bool waits = argc > 1;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR2);
	sigprocmask(SIG_BLOCK, &set, nullptr);
	signal(SIGRTMIN, [](int) { handled = handled + 1, received++; });
	for (int nth = 1; nth < THREADS; nth++)
		others.emplace_back(work, nth, waits);
	dprintf(1, "ready\n");
	work(0, waits);
	for (auto &thread : others)
		thread.join();
	dprintf(1, "all correct\n");
}
