#include "runtimes/hotspot/indexer/describe.h"

static const char *const names[NR_HOTSPOT_VARIABLES] = {
	[HOTSPOT_STRUCTS] = "gHotSpotVMStructs",
	[HOTSPOT_STRUCT_STRIDE] = "gHotSpotVMStructEntryArrayStride",
	[HOTSPOT_STRUCT_TYPE] = "gHotSpotVMStructEntryTypeNameOffset",
	[HOTSPOT_STRUCT_FIELD] = "gHotSpotVMStructEntryFieldNameOffset",
	[HOTSPOT_STRUCT_IS_STATIC] = "gHotSpotVMStructEntryIsStaticOffset",
	[HOTSPOT_STRUCT_OFFSET] = "gHotSpotVMStructEntryOffsetOffset",
	[HOTSPOT_STRUCT_ADDRESS] = "gHotSpotVMStructEntryAddressOffset",
	[HOTSPOT_TYPES] = "gHotSpotVMTypes",
	[HOTSPOT_TYPE_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
	[HOTSPOT_TYPE_NAME] = "gHotSpotVMTypeEntryTypeNameOffset",
	[HOTSPOT_TYPE_SIZE] = "gHotSpotVMTypeEntrySizeOffset",
	[HOTSPOT_RETURN_BARRIER] = "_ZN12StubRoutines19_cont_returnBarrierE",
	[HOTSPOT_ENTER_RETURN] = "_ZN17ContinuationEntry10_return_pcE",
	[HOTSPOT_CONTINUATION_TAIL] = "_ZN28jdk_internal_vm_Continuation12_tail_offsetE",
	[HOTSPOT_CHUNK_PARENT] = "_ZN26jdk_internal_vm_StackChunk14_parent_offsetE",
	[HOTSPOT_CHUNK_SP] = "_ZN26jdk_internal_vm_StackChunk10_sp_offsetE",
	[HOTSPOT_CHUNK_BOTTOM] = "_ZN26jdk_internal_vm_StackChunk14_bottom_offsetE",
	[HOTSPOT_CHUNK_FRAMES] = "_ZN23InstanceStackChunkKlass16_offset_of_stackE",
	[HOTSPOT_COMPRESSES_OOPS] = "UseCompressedOops",
	[HOTSPOT_Z_LOAD_SHIFT] = "ZPointerLoadShift",
};

static void note_variable(void *addresses, const char *name, const Elf64_Sym *symbol)
{
	for (size_t i = 0; i < NR_HOTSPOT_VARIABLES; i++)
		if (strcmp(name, names[i]) == 0)
			((uint64_t *)addresses)[i] = symbol->st_value;
}

bool hotspot_describe(const struct elf_file *elf, const struct elf_symbols *symbols,
		      struct index_runtime *out)
{
	uint64_t addresses[NR_HOTSPOT_VARIABLES] = {};
	struct hotspot_file file = {};
	Elf64_Sym table;

	if (!elf->code.len ||
	    !elf_symbols_find_dynamic(elf, names[HOTSPOT_STRUCTS], STT_OBJECT, &table) ||
	    table.st_shndx == SHN_UNDEF)
		return false;
	elf_symbols_visit(elf, note_variable, addresses);

	const struct elf_code *code = &elf->code.items[0];

	for (size_t i = 0; i < NR_HOTSPOT_VARIABLES; i++)
		file.variables[i] = addresses[i] ? (int32_t)(addresses[i] - code->vaddr) : 0;
	out->code_off = (uint32_t)code->file_off;
	memcpy(out->facts, &file, sizeof(file));
	return true;
}
