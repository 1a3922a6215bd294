/* Attaches to .NET: picks the release's layout, and checks it against the core library. */
#include "runtimes/dotnet/dotnet.h"

#include "base/alloc.h"
#include "runtimes/dotnet/assembly.h"
#include "runtimes/dotnet/indexer/describe.h"

#define R2R_MAGIC 0x525452

/* From .NET 10, `strings libcoreclr.so | grep '"baseline"'` prints these offsets. */
static const struct layout {
	uint32_t release;
	uint16_t module_assembly; /* Module.PEAssembly */
	uint16_t module_r2r;	  /* Module.ReadyToRunInfo */
	uint16_t image_layout;	  /* PEImage.LoadedImageLayout */
	uint16_t method_name;	  /* DynamicMethodDesc.MethodName */
	uint16_t r2r_methods;	  /* ReadyToRunInfo.EntryPointToMethodDescMap + HashMap.Buckets */
	uint16_t object_global;	  /* which entry of g_dacTable leads to System.Object's table */
} layouts[] = {
	{ 8, 272, 1152, 120, 24, 448, 40 },
	{ 9, 280, 984, 120, 32, 448, 43 },
	{ 10, 216, 704, 128, 32, 376, 42 },
};

/* A later release is given the newest layout, and is read if that passes the check. */
static const struct layout *layout_of(uint32_t release)
{
	for (size_t i = ARRAY_SIZE(layouts); i-- > 0;)
		if (layouts[i].release <= release)
			return &layouts[i];
	return NULL;
}

/* Follows each offset in a Module, which must lead to what it should. */
static bool fits(const struct dotnet *dotnet, struct target_reader *r, uint64_t module)
{
	struct dotnet_image image = dotnet_image_of(dotnet, r, module);
	uint64_t info = target_u64(r, module + dotnet->config.module_r2r);
	struct assembly assembly;

	if (!assembly_open(&assembly, r, image.base, image.is_mapped))
		return false;
	/* ReadyToRun code can be turned off. */
	return !info || (target_u64(r, info) == module &&
			 target_u32(r, target_u64(r, info + DOTNET_R2R_HEADER)) == R2R_MAGIC);
}

static int attach(const struct index_runtime *facts, uint64_t code_addr, struct target_reader *r,
		  struct jit_target *out, struct error *err)
{
	struct dotnet_file file;

	memcpy(&file, facts->facts, sizeof(file));

	const struct layout *layout = layout_of(file.release);

	if (!ARCH_STEPS_DOTNET)
		return error_msg(err, -ENOTSUP,
				 ".NET's frames cannot be read on " ARCH_NAME "; use a perf map");
	if (!layout)
		return error_msg(
			err, -ENOTSUP,
			"the layout of .NET %u is not known; use .NET 8 to 10, or a perf map",
			file.release);

	uint64_t globals = code_addr + (uint64_t)file.dac_table;
	struct dotnet dotnet = {
		{ target_u64(r, globals), code_addr, file.code_size, layout->module_assembly,
		  layout->module_r2r, layout->image_layout, layout->method_name },
		file.release,
		layout->r2r_methods,
	};
	uint64_t object =
		target_u64(r, target_u64(r, globals + UINT64_C(8) * layout->object_global));

	/* In a release that is not in the table, that entry may stay empty for good. */
	if (!object && (file.release == layout->release || !dotnet.config.range_map))
		return error_msg(err, -EAGAIN, ".NET has not finished starting");
	if (!fits(&dotnet, r, target_u64(r, object + DOTNET_TABLE_MODULE)))
		return error_msg(
			err, -ENOTSUP,
			"this build of .NET %u has a layout that is not known; upgrade smolder",
			file.release);
	*out = (struct jit_target){ .state = xmemdup(&dotnet, sizeof(dotnet)) };
	memcpy(out->config, &dotnet.config, sizeof(dotnet.config));
	return 0;
}

const struct jit_module dotnet_module = {
	.walker = WALKER_DOTNET,
	.has_code_in_images = true,
	.reuses_frame_pointer = ARCH_STEPS_DOTNET, /* on arm64, every method sets it */
	.describe = dotnet_describe,
	.attach = attach,
	.detach = free,
	.name = dotnet_name,
	.is_current = dotnet_is_current,
};
