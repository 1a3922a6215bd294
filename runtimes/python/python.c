#include "runtimes/python/python.h"

#include "runtimes/python/indexer/describe.h"
#include "runtimes/symbols.h"

static bool is_embedded(const struct runtime_target *target)
{
	const struct runtime *runtime = target->exe_path ? runtime_of_path(target->exe_path) : NULL;

	return !runtime || runtime->module != &python_module;
}

static int configure(const struct index_runtime *facts, const struct runtime_target *target,
		     __u64 config[RUNTIME_CONFIG_WORDS], struct error *err)
{
	struct python_file file;

	memcpy(&file, facts->facts, sizeof(file));
	file.config.runtime += target->code_addr;
	file.config.code_type += target->code_addr;
	file.config.compiled.text += target->code_addr;
	file.config.versions_may_repeat = file.config.layout.interpreter_id && is_embedded(target);
	memcpy(config, &file.config, sizeof(file.config));
	switch (file.fault) {
	case PYTHON_READABLE:
		return 0;
	case PYTHON_TOO_OLD:
		return error_msg(err, -ENOTSUP, "this Python is older than 3.%d; upgrade it",
				 PYTHON_FIRST_MINOR);
	case PYTHON_NO_SYMBOLS:
		return error_msg(err, -ENOTSUP,
				 "this Python 3.%u has no symbol for _PyRuntime or PyCode_Type; "
				 "export them, or do not strip it",
				 file.config.minor);
	default:
		return error_msg(
			err, -ENOTSUP,
			"Python 3.%u publishes its offsets in an unknown form; upgrade smolder",
			file.config.minor);
	}
}

/* From 3.13, a frame of no function's lies under an __init__ that was called by its class. */
static bool is_hidden(const struct symbol *symbol)
{
	return strcmp(symbol->name, "__init__") == 0 && strcmp(symbol->file, "__init__") == 0;
}

const struct runtime_module python_module = {
	.walker = WALKER_PYTHON,
	.describe = python_describe,
	.configure = configure,
	.line_at = python_line_at,
	.is_hidden = is_hidden,
	.coroutine_library = "PyInit__greenlet",
	.handlers = { "_TAIL_CALL_" },
};
