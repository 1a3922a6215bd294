#include "runtimes/runtime.h"

#include <fnmatch.h>
#include <limits.h>

#include "base/text.h"
#include "runtimes/dotnet/dotnet.h"
#include "runtimes/hotspot/hotspot.h"
#include "runtimes/perl/perl.h"
#include "runtimes/php/php.h"
#include "runtimes/python/python.h"
#include "runtimes/ruby/ruby.h"
#include "runtimes/v8/v8.h"

#define DELETED " (deleted)"

static const struct runtime runtimes[] = {
	{ "python",
	  { "python", "python[23]", "python[23].*", "libpython[23]*" },
	  .module = &python_module },
	{ "node",
	  { "node", "nodejs", "libnode.so*" },
	  "start Node with --perf-basic-prof",
	  .jit = &v8_module },
	{ "jvm",
	  { "java", "libjvm.so" },
	  "start Java with -XX:+PreserveFramePointer, and run jcmd PID Compiler.perfmap",
	  .jit = &hotspot_module },
	{ "ruby", { "ruby", "ruby[0-9]*", "libruby*" }, .module = &ruby_module },
	{ "php", { "php", "php[0-9]*", "php-[fc][pg][mi]*", "libphp*" }, .module = &php_module },
	{ "dotnet",
	  { "dotnet", "libcoreclr.so" },
	  "start .NET with DOTNET_PerfMapEnabled=1",
	  .jit = &dotnet_module },
	{ "erlang", { "beam", "beam.*" }, "start Erlang with +JPperf true" },
	{ "perl", { "perl", "perl5*", "libperl.so*" }, .module = &perl_module },
};

#define for_each_runtime(it) \
	for (const struct runtime *it = runtimes; it < runtimes + ARRAY_SIZE(runtimes); it++)

const struct runtime *runtime_of_path(const char *path)
{
	const char *base = text_basename(path);
	size_t len = strlen(base) - (text_ends_with(base, DELETED) ? strlen(DELETED) : 0);
	char name[NAME_MAX + 1];

	snprintf(name, sizeof(name), "%.*s", (int)MIN(len, NAME_MAX), base);
	for_each_runtime(runtime)
		for (size_t i = 0; i < ARRAY_SIZE(runtime->files) && runtime->files[i]; i++)
			if (fnmatch(runtime->files[i], name, 0) == 0)
				return runtime;
	return NULL;
}

const struct runtime *runtime_of_walker(uint32_t walker)
{
	for_each_runtime(runtime)
		if (runtime->module && runtime->module->walker == walker)
			return runtime;
	return NULL;
}

const struct runtime *runtime_of_index(const struct index *index)
{
	const struct index_runtime *file = index ? index_runtime(index) : NULL;

	return file ? runtime_of_walker(file->walker) : NULL;
}

const struct runtime *runtime_of_jit_index(const struct index *index)
{
	const struct index_runtime *file = index ? index_runtime(index) : NULL;

	for_each_runtime(runtime)
		if (file && runtime->jit && runtime->jit->walker == file->walker)
			return runtime;
	return NULL;
}

void runtime_describe(const struct elf_file *elf, const struct elf_symbols *symbols,
		      struct index_writer *writer)
{
	for_each_runtime(runtime) {
		struct index_runtime file = {};

		if (runtime->module && runtime->module->describe(elf, symbols, &file))
			file.walker = runtime->module->walker;
		else if (runtime->jit && runtime->jit->describe(elf, symbols, &file))
			file.walker = runtime->jit->walker;
		else
			continue;
		index_writer_begin(writer, INDEX_RUNTIME);
		index_writer_put(writer, &file, sizeof(file));
		return;
	}
}
