#include "runtimes/ruby/ruby.h"

#include "base/alloc.h"
#include "runtimes/ruby/indexer/describe.h"
#include "runtimes/runs.h"
#include "runtimes/symbols.h"

static int configure(const struct index_runtime *facts, const struct runtime_target *target,
		     __u64 config[RUNTIME_CONFIG_WORDS], struct error *err)
{
	struct ruby_file file;

	memcpy(&file, facts->facts, sizeof(file));

	uint64_t bias = target->code_addr - file.code_vaddr;
	unsigned int major = file.config.layout.release / 100;
	unsigned int minor = file.config.layout.release % 100;

	file.config.context = tls_moved(file.config.context, bias);
	file.config.names += file.config.names ? bias : 0;
	file.config.compiled.text += bias;
	memcpy(config, &file.config, sizeof(file.config));
	if (file.fault == RUBY_READABLE && file.config.layout.frame_size)
		return 0;
	if (file.fault == RUBY_TOO_OLD)
		return error_msg(err, -ENOTSUP, "Ruby %u.%u is older than 3.1; upgrade it", major,
				 minor);
	if (file.fault == RUBY_UNKNOWN_CODE)
		return error_msg(
			err, -ENOTSUP,
			"the code of this Ruby %u.%u does not show where its threads or its "
			"loop are; upgrade smolder",
			major, minor);
	return error_msg(err, -ENOTSUP, "the layout of Ruby %u.%u is unknown; upgrade smolder",
			 major, minor);
}

/* As Ruby's backtraces have it from 3.4: "block in total" becomes "block in Cart#total". */
static char *full_name(const struct symbol *symbol)
{
	if (symbol->format == RUBY_FORMAT_COLLECTOR)
		return xstrdup("[garbage collection]");
	if (!symbol->scope || !*symbol->name)
		return NULL;

	const char *method = symbol->name;

	for (const char *at; (at = strstr(method, " in "));)
		method = at + strlen(" in ");
	return xasprintf("%.*s%s%c%s", (int)(method - symbol->name), symbol->name, symbol->scope,
			 symbol->format == RUBY_FORMAT_SINGLETON ? '.' : '#', method);
}

const struct runtime_module ruby_module = {
	.walker = WALKER_RUBY,
	.describe = ruby_describe,
	.configure = configure,
	.line_at = runs_line_at,
	.full_name = full_name,
	.handlers = { "vm_", "rb_vm_", "invoke_", "call_cfunc_", "ractor_safe_call_cfunc_" },
};
