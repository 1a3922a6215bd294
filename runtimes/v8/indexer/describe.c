#include "runtimes/v8/indexer/describe.h"

#include "base/text.h"
#include "indexer/code/references.h"

#define PREFIX "v8dbg_"
#define COLLECTOR "_ZN2v88internal4Heap14CollectGarbageE"
#define OPERAND_SCALES 3

/*
 * How each name starts, after the prefix. Some go on with a type, which changes between releases.
 */
static const struct {
	enum v8_constant constant;
	const char *name;
} published[] = {
	{ V8_TAGGED_SIZE, "TaggedSize" },
	{ V8_FUNCTION_SHARED, "class_JSFunction__shared__" },
	{ V8_SHARED_NAME, "class_SharedFunctionInfo__name_or_scope_info__" },
	{ V8_SHARED_SCRIPT, "class_SharedFunctionInfo__script__" },
	{ V8_SHARED_SCRIPT, "class_SharedFunctionInfo__script_or_debug_info__" },
	{ V8_SHARED_FLAGS, "class_SharedFunctionInfo__flags__" },
	{ V8_SCRIPT_LINE_ENDS, "class_Script__line_ends__" },
	{ V8_SCOPE_FIRST_VARIABLE, "scopeinfo_idx_first_vars" },
	{ V8_BYTECODE_DATA, "class_BytecodeArray__data__" },
	{ V8_CODE_WRAPPER, "class_Code__wrapper__" },
	{ V8_CODE_FLAGS, "class_Code__flags__" },
	{ V8_CODE_SIZE, "class_Code__instruction_size__" },
	{ V8_CODE_BODY, "class_Code__instruction_start__uintptr_t" },
	{ V8_KIND_BASELINE, "CodeKindBaseline" },
	{ V8_KIND_INTERPRETED, "CodeKindInterpretedFunction" },
	{ V8_DEOPT_LITERALS, "DeoptimizationDataLiteralArrayIndex" },
	{ V8_DEOPT_SHARED, "DeoptimizationDataSharedFunctionInfoIndex" },
	{ V8_DEOPT_SHARED, "DeoptimizationDataWrappedSharedFunctionInfoIndex" },
	{ V8_DEOPT_INLINING, "DeoptimizationDataInliningPositionsIndex" },
	{ V8_FRAME_WASM, "frametype_WasmFrame" },
	{ V8_TYPE_SHARED, "type_SharedFunctionInfo__" },
	{ V8_TYPE_ODDBALL, "type_Oddball__" },
	{ V8_TYPE_SCRIPT, "type_Script__" },
	{ V8_TYPE_SCOPE, "type_ScopeInfo__" },
	{ V8_TYPE_BYTECODE, "type_BytecodeArray__" },
	{ V8_TYPE_CODE, "type_Code__" },
	{ V8_TYPE_STREAM, "type_InstructionStream__" },
	{ V8_TYPE_INTERPRETER_DATA, "type_InterpreterData__" },
	{ V8_TYPE_FIXED_ARRAY, "type_FixedArray__" },
	{ V8_TYPE_BYTE_ARRAY, "type_ByteArray__" },
	{ V8_TYPE_TRUSTED_BYTE_ARRAY, "type_TrustedByteArray__" },
	{ V8_TYPE_FIRST_UNCOMPILED, "type_UncompiledDataWithPreparseData__" },
	{ V8_TYPE_LAST_UNCOMPILED, "type_UncompiledDataWithoutPreparseDataWithJob__" },
};

enum symbol_of_v8 {
	MAJOR,
	MINOR,
	BUILTINS,
	BUILTINS_DATA,
	BUILTINS_SIZE,
	BUILTINS_GETTER,
	BUILTINS_SIZE_GETTER,
	BYTECODE_SIZES,
	OPERAND_COUNTS,
	NR_SYMBOLS,
};

static const char *const symbol_names[NR_SYMBOLS] = {
	[MAJOR] = "_ZN2v88internal7Version6major_E",
	[MINOR] = "_ZN2v88internal7Version6minor_E",
	[BUILTINS] = "v8_Default_embedded_blob_code_",
	[BUILTINS_DATA] = "v8_Default_embedded_blob_code_data_",
	[BUILTINS_SIZE] = "v8_Default_embedded_blob_code_size_",
	[BUILTINS_GETTER] = "_ZN2v88internal7Isolate23CurrentEmbeddedBlobCodeEv",
	[BUILTINS_SIZE_GETTER] = "_ZN2v88internal7Isolate27CurrentEmbeddedBlobCodeSizeEv",
	[BYTECODE_SIZES] = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE",
	[OPERAND_COUNTS] =
		"_ZZN2v88internal29TranslationOpcodeOperandCountENS0_17TranslationOpcodeEE6counts",
};

struct search {
	const struct elf_file *elf;
	struct v8_file file;
	Elf64_Sym symbols[NR_SYMBOLS], collector;
};

static uint32_t value_at(const struct elf_file *elf, uint64_t vaddr)
{
	struct reader r = elf_file_at(elf, vaddr);

	return reader_u32(&r);
}

static void note_symbol(void *ctx, const char *name, const Elf64_Sym *symbol)
{
	struct search *search = ctx;

	if (text_starts_with(name, PREFIX)) {
		for (size_t i = 0; i < ARRAY_SIZE(published); i++) {
			const char *wanted = published[i].name;

			if (text_ends_with(wanted, "__") ?
				    text_starts_with(name + strlen(PREFIX), wanted) :
				    strcmp(name + strlen(PREFIX), wanted) == 0)
				search->file.constants[published[i].constant] =
					(uint16_t)value_at(search->elf, symbol->st_value);
		}
	} else if (text_starts_with(name, COLLECTOR) && !strchr(name, '.')) {
		search->collector = *symbol;
	} else if (strstr(name, "v8")) {
		for (size_t i = 0; i < NR_SYMBOLS; i++)
			if (strcmp(name, symbol_names[i]) == 0)
				search->symbols[i] = *symbol;
	}
}

/* The variable that a getter returns. */
static uint64_t variable_of(const struct elf_file *elf, const Elf64_Sym *getter)
{
	struct references references;

	references_read(elf, getter->st_value, getter->st_size, &references);
	references_for_each(it, &references)
		if (it->kind == REFERENCE_ADDRESS)
			return it->value;
	return 0;
}

static bool has_v8(const struct elf_symbols *symbols)
{
	vec_for_each(symbol, &symbols->all)
		if (!symbol->plt && !symbol->from_debug_file &&
		    text_starts_with(symbol->name, "_ZN2v87Isolate"))
			return true;
	return false;
}

static int32_t relative(uint64_t vaddr, uint64_t base)
{
	return vaddr ? (int32_t)(vaddr - base) : 0;
}

bool v8_describe(const struct elf_file *elf, const struct elf_symbols *symbols,
		 struct index_runtime *out)
{
	struct search search = { elf };
	const Elf64_Sym *found = search.symbols;

	if (!has_v8(symbols))
		return false;
	elf_symbols_visit(elf, note_symbol, &search);

	/* The builtins are mapped a second time, so addresses count from code that is not. */
	struct elf_code base =
		elf_file_code(elf, search.collector.st_value, search.collector.st_size);
	struct elf_code builtins =
		elf_file_code(elf, found[BUILTINS_DATA].st_value ?: found[BUILTINS].st_value,
			      value_at(elf, found[BUILTINS_SIZE].st_value));

	if (!base.size || !found[MAJOR].st_value)
		return false;
	search.file.constants[V8_MAJOR] = (uint16_t)value_at(elf, found[MAJOR].st_value);
	search.file.constants[V8_MINOR] = (uint16_t)value_at(elf, found[MINOR].st_value);
	if (found[BUILTINS_SIZE].st_value)
		search.file.builtins =
			(struct index_code){ (uint32_t)builtins.file_off, (uint32_t)builtins.size };
	search.file.builtins_variable =
		relative(variable_of(elf, &found[BUILTINS_GETTER]), base.vaddr);
	search.file.builtins_size_variable =
		relative(variable_of(elf, &found[BUILTINS_SIZE_GETTER]), base.vaddr);
	search.file.bytecode_sizes = relative(found[BYTECODE_SIZES].st_value, base.vaddr);
	search.file.nr_bytecodes = (uint32_t)(found[BYTECODE_SIZES].st_size / OPERAND_SCALES);
	search.file.operand_counts = relative(found[OPERAND_COUNTS].st_value, base.vaddr);
	search.file.nr_recipe_opcodes = (uint32_t)(found[OPERAND_COUNTS].st_size / sizeof(int32_t));
	out->code_off = (uint32_t)base.file_off;
	out->loop[0] = (struct index_code){ (uint32_t)base.file_off, (uint32_t)base.size };
	memcpy(out->facts, &search.file, sizeof(search.file));
	return true;
}
