/*
 * dying_fs FILE DIR [ID]: a FUSE mount on DIR in which every name is FILE, for root or for the user
 * and group ID alone. After SIGUSR1 it takes requests and answers none, so whoever asks waits
 * beyond the reach of SIGKILL.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define BUFFER (1 << 20)

static volatile sig_atomic_t dead;

static void die(int number)
{
	dead = 1;
}

static void reply(int fuse, const struct fuse_in_header *to, int error, void *data, size_t len)
{
	struct fuse_out_header header = { sizeof(header) + len, -error, to->unique };

	if (writev(fuse, (struct iovec[]){ { &header, sizeof(header) }, { data, len } }, 2) < 0)
		perror("reply");
}

static void serve(int fuse, int file, const struct fuse_in_header *in)
{
	static char data[BUFFER];
	const struct fuse_read_in *range = (const void *)(in + 1);
	struct fuse_attr program = {
		.ino = 2, .size = lseek(file, 0, SEEK_END), .mode = S_IFREG | 0755, .nlink = 1
	};
	struct fuse_attr_out attr = { .attr = program };
	struct fuse_entry_out entry = { .nodeid = 2, .attr = program };
	struct fuse_init_out init = { .major = 7, .minor = 31, .max_write = 4096 };
	struct fuse_open_out opened = { .open_flags = FOPEN_KEEP_CACHE };

	if (in->nodeid == FUSE_ROOT_ID)
		attr.attr = (struct fuse_attr){ .ino = 1, .mode = S_IFDIR | 0755, .nlink = 2 };
	if (in->opcode == FUSE_INIT)
		reply(fuse, in, 0, &init, sizeof(init));
	else if (in->opcode == FUSE_LOOKUP)
		reply(fuse, in, 0, &entry, sizeof(entry));
	else if (in->opcode == FUSE_GETATTR)
		reply(fuse, in, 0, &attr, sizeof(attr));
	else if (in->opcode == FUSE_OPEN)
		reply(fuse, in, 0, &opened, sizeof(opened));
	else if (in->opcode == FUSE_READ)
		reply(fuse, in, 0, data, pread(file, data, range->size, (off_t)range->offset));
	else if (in->opcode != FUSE_FORGET && in->opcode != FUSE_BATCH_FORGET)
		reply(fuse, in, ENOSYS, NULL, 0);
}

int main(int argc, char **argv)
{
	static struct fuse_in_header request[BUFFER / sizeof(struct fuse_in_header)];
	int fuse = open("/dev/fuse", O_RDWR), file = open(argv[1], O_RDONLY);
	const char *id = argc > 3 ? argv[3] : "0";
	char options[96];

	snprintf(options, sizeof(options), "fd=%d,rootmode=40000,user_id=%s,group_id=%s", fuse, id,
		 id);
	signal(SIGUSR1, die);
	if (mount("dying", argv[2], "fuse", 0, options) < 0)
		return 1;
	while (read(fuse, request, sizeof(request)) > 0)
		if (!dead)
			serve(fuse, file, request);
	return 0;
}
