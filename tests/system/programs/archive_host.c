/*
 * archive_host MS ARCHIVE START...: loads the library at each START in the archive, straight from
 * there, as Android does from an APK, and calls its entry point. The libraries need no relocation.
 */
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "workload.h"

#define PAGE 4096UL

static void *load(int fd, off_t start)
{
	static struct {
		Elf64_Ehdr header;
		Elf64_Phdr segments[16];
	} front;
	char *base = mmap(NULL, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pread(fd, &front, sizeof(front), start) != sizeof(front))
		exit(1);
	for (const Elf64_Phdr *it = front.segments; it < front.segments + front.header.e_phnum;
	     it++)
		if (it->p_type == PT_LOAD &&
		    mmap(base + (it->p_vaddr & -PAGE), it->p_vaddr % PAGE + it->p_filesz,
			 PROT_READ | (it->p_flags & PF_X ? PROT_EXEC : 0), MAP_PRIVATE | MAP_FIXED,
			 fd, start + (off_t)(it->p_offset & -PAGE)) == MAP_FAILED)
			exit(1);
	return base + front.header.e_entry;
}

int main(int argc, char **argv)
{
	int fd = open(argv[2], O_RDONLY);

	for (int i = 3; i < argc; i++) {
		void (*run)(void) = load(fd, atol(argv[i]));

		FOR_CPU_MS(atoi(argv[1]))
			run();
	}
	return 0;
}
