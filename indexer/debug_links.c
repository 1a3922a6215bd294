#include "indexer/debug_links.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "indexer/dwarf/image.h"
#include "indexer/sandbox/sandbox.h"
#include "runtimes/dotnet/indexer/pdb.h"

#define PARSER_MEMORY (64 << 20)
#define CRC_CHUNK (1 << 20)

static struct reader contents_of(const struct elf_file *elf, const char *name)
{
	return elf_file_contents(elf, elf_file_section(elf, name));
}

void debug_links_parse(const struct elf_file *elf, struct debug_links *out)
{
	struct reader r = contents_of(elf, ".gnu_debuglink");

	memset(out, 0, sizeof(*out));
	elf_file_build_id(elf, out->build_id, sizeof(out->build_id));
	out->has_symbols = contents_of(elf, ".symtab").len > 0;
	out->has_dwarf = dwarf_image_find(elf, DWARF_INFO) && dwarf_image_find(elf, DWARF_LINE);

	snprintf(out->debug_name, sizeof(out->debug_name), "%s", reader_str(&r) ?: "");
	reader_seek(&r, align_up(r.pos, 4));
	out->debug_crc = reader_u32(&r);

	r = contents_of(elf, ".gnu_debugaltlink");
	snprintf(out->shared_path, sizeof(out->shared_path), "%s", reader_str(&r) ?: "");
	for (size_t i = 0; reader_left(&r) && i < INDEX_MAX_BUILD_ID; i++)
		snprintf(out->shared_build_id + 2 * i, 3, "%02x", reader_u8(&r));
}

/* A .NET assembly and its PDB are linked much as ELF files are. False if @fd is neither. */
static bool parse_pdb_link(int fd, struct debug_links *out)
{
	AUTO(elf_file) struct elf_file file = { 0 };
	struct pdb_link link;
	struct error err;

	if (elf_file_map(&file, fd, &err) < 0 ||
	    !pdb_read_link(reader_of(file.data, file.size), &link))
		return false;
	*out = (struct debug_links){ .has_symbols = link.has_lines };
	memcpy(out->debug_name, link.name, sizeof(link.name));
	for (size_t i = 0; i < PDB_ID_SIZE; i++)
		snprintf(out->build_id + 2 * i, 3, "%02x", link.id[i]);
	return true;
}

static int parse_in_sandbox(const struct sandbox_job *job, struct error *err)
{
	AUTO(elf_file) struct elf_file elf = { 0 };
	const bool *with_crc = job->arg;
	struct debug_links links;

	if (elf_file_init_debug(&elf, job->in_fd, err) == 0)
		debug_links_parse(&elf, &links);
	else if (!parse_pdb_link(job->in_fd, &links))
		return error_code(err);
	for (size_t at = 0; *with_crc && at < elf.size; at += CRC_CHUNK) {
		links.crc =
			(uint32_t)crc32_z(links.crc, elf.data + at, MIN(elf.size - at, CRC_CHUNK));
		elf_file_release(&elf);
	}

	int code = file_write_all(job->out_fd, &links, sizeof(links));

	return code < 0 ? error_set(err, code, "write debug links") : 0;
}

static void keep_if_hex(char build_id[BUILD_ID_SIZE])
{
	build_id[BUILD_ID_SIZE - 1] = '\0';
	if (build_id[strspn(build_id, "0123456789abcdef")])
		build_id[0] = '\0';
}

int debug_links_read(int fd, bool with_crc, uint32_t limit_ms, struct debug_links *out,
		     struct error *err)
{
	AUTO(fd) int out_fd = memfd_create("smolder-links", MFD_CLOEXEC);
	struct stat st;

	if (out_fd < 0 || fstat(fd, &st) < 0)
		return error_set(err, -errno, "prepare to read debug links");

	const struct sandbox_job job = { .run = parse_in_sandbox,
					 .arg = &with_crc,
					 .in_fd = fd,
					 .out_fd = out_fd,
					 .limit_ms = limit_ms,
					 .memory_bytes = (uint64_t)st.st_size + PARSER_MEMORY,
					 .output_bytes = sizeof(*out) };

	if (sandbox_run(&job, err) < 0)
		return error_code(err);
	if (pread(out_fd, out, sizeof(*out), 0) != sizeof(*out))
		return error_msg(err, -ECANCELED, "the parser ended without a result");
	keep_if_hex(out->build_id);
	keep_if_hex(out->shared_build_id);
	out->shared_path[sizeof(out->shared_path) - 1] = '\0';
	out->debug_name[sizeof(out->debug_name) - 1] = '\0';
	if (strchr(out->debug_name, '/'))
		out->debug_name[0] = '\0';
	return 0;
}
