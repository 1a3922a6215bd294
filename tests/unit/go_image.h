/* A hand-made program with one Go function, into which another is inlined, in either layout. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Addresses are file offsets. With no sections, it is known for Go by its note. */
struct go_image {
	Elf64_Ehdr header;
	Elf64_Phdr segments[2];
	char note[16];
	uint64_t table[9], module[41];
	uint32_t funcs[24], tree[5], units[1];
	char names[24], files[8], values[32], code[32];
};

#define GO_IMAGE_AT(member) offsetof(struct go_image, member)

/* The frame is 24 bytes from offset 4 to 19, and bytes 14 to 19 are the inlined function's. */
static inline struct go_image go_image_make(bool since_1_20)
{
	const uint64_t table = GO_IMAGE_AT(table), text = GO_IMAGE_AT(code);
	struct go_image image = {
		.header = { .e_ident = "\177ELF\2\1\1",
			    .e_type = ET_DYN,
			    .e_machine = EM_X86_64,
			    .e_phoff = GO_IMAGE_AT(segments),
			    .e_phentsize = sizeof(Elf64_Phdr),
			    .e_phnum = 2 },
		.segments = { { PT_LOAD, PF_R | PF_W | PF_X, .p_filesz = sizeof(image) },
			      { PT_NOTE, .p_offset = GO_IMAGE_AT(note), .p_filesz = 16 } },
		.note = "\4\0\0\0\0\0\0\0\4\0\0\0Go",
		.table = { 0x08010000fffffff0 + since_1_20, 1, 1, 0, GO_IMAGE_AT(names) - table,
			   GO_IMAGE_AT(units) - table, GO_IMAGE_AT(files) - table,
			   GO_IMAGE_AT(values) - table, GO_IMAGE_AT(funcs) - table },
		.module = { table, GO_IMAGE_AT(names), [20] = text, [22] = text },
		.funcs = { 0, 12, 32, [7] = 1, 8, 11, 3 },
		.names = "main.outer\0main.inner",
		.files = "a.go",
		/* Stack offsets, files, lines and inline indexes. */
		.values = "\0\2\4\60\17\57\1\0\2\24\0\26\16\24\6\0\0\16\2\5\1\1",
		.code = "\x48\x83\xec\x18\x48\x89\x6c\x24\x10\x48\x8d\x6c\x24\x10",
	};
	uint32_t *counts = &image.funcs[since_1_20 ? 13 : 12];

	counts[0] = 4 << 24;
	counts[3] = 16;
	image.tree[since_1_20 ? 1 : 3] = sizeof("main.outer");
	image.module[since_1_20 ? 40 : 38] = GO_IMAGE_AT(tree);
	return image;
}
