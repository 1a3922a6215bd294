#include "indexer/label_places.h"

#include "bpf/abi/labels.h"
#include "indexer/code/tls.h"
#include "objfile/index/index.h"
#include "runtimes/go/indexer/runtime.h"

#define CONTEXT_SYMBOL "otel_thread_ctx_v1"

static void find_context(const struct elf_file *elf, struct index_labels *out)
{
	struct tls_variable context = tls_by_name(elf, CONTEXT_SYMBOL);

	if (!context.model || !elf->code.len)
		return;
	out->code_off = elf->code.items[0].file_off;
	out->tls_model = context.model;
	out->tls_at = tls_moved(context, -elf->code.items[0].vaddr).at;
}

void label_places_write(const struct elf_file *elf, const struct go_pclntab *go,
			struct index_writer *writer)
{
	struct index_labels labels = {};

	find_context(elf, &labels);
	if (go)
		go_runtime_find_labels(elf, go, &labels);
	if (!labels.tls_model && !labels.go_labels)
		return;
	index_writer_begin(writer, INDEX_LABELS);
	index_writer_put(writer, &labels, sizeof(labels));
}
