/* lacking CALL,... COMMAND...: runs the command as if the kernel had none of those system calls. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int remove_call(unsigned int number)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, code });
}

int main(int argc, char **argv)
{
	if (argc < 3 || (strstr(argv[1], "pidfd_open") && remove_call(SYS_pidfd_open) < 0) ||
	    (strstr(argv[1], "openat2") && remove_call(SYS_openat2) < 0) ||
	    (strstr(argv[1], "bpf") && remove_call(SYS_bpf) < 0))
		return 2;
	execv(argv[2], argv + 2);
	return 2;
}
