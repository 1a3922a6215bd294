#include "process/read/target_memory.h"

#include <errno.h>
#include <sys/uio.h>

size_t target_memory_read_some(pid_t pid, uint64_t addr, void *out, size_t size)
{
	struct iovec local = { out, size }, remote = { (void *)addr, size };
	ssize_t got = process_vm_readv(pid, &local, 1, &remote, 1, 0);

	return (size_t)MAX(got, 0);
}

int target_memory_gather(pid_t pid, const uint64_t *addrs, size_t count, size_t size, void *out)
{
	struct iovec local = { out, count * size }, remote[TARGET_MEMORY_MAX_PIECES];

	if (count > TARGET_MEMORY_MAX_PIECES)
		return -EINVAL;
	for (size_t i = 0; i < count; i++)
		remote[i] = (struct iovec){ (void *)addrs[i], size };

	ssize_t got = process_vm_readv(pid, &local, 1, remote, count, 0);

	return got < 0 ? -errno : (size_t)got == local.iov_len ? 0 : -EFAULT;
}
