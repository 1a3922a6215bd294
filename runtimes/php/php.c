#include "runtimes/php/php.h"

#include "base/alloc.h"
#include "base/text.h"
#include "runtimes/php/indexer/describe.h"
#include "runtimes/runs.h"
#include "runtimes/symbols.h"

static int configure(const struct index_runtime *facts, const struct runtime_target *target,
		     __u64 config[RUNTIME_CONFIG_WORDS], struct error *err)
{
	struct php_file file;

	memcpy(&file, facts->facts, sizeof(file));
	file.config.globals += target->code_addr - file.code_vaddr;
	file.config.compiled.text += target->code_addr - file.code_vaddr;
	memcpy(config, &file.config, sizeof(file.config));

	unsigned int major = file.config.layout.release / 100;
	unsigned int minor = file.config.layout.release % 100;

	switch (file.fault) {
	case PHP_READABLE:
		return 0;
	case PHP_TOO_OLD:
		return error_msg(err, -ENOTSUP, "PHP %u.%u is older than 7.4; upgrade it", major,
				 minor);
	case PHP_THREAD_SAFE:
		return error_msg(err, -ENOTSUP,
				 "this PHP %u.%u is a thread-safe (ZTS) build; use one that is not",
				 major, minor);
	default:
		return error_msg(
			err, -ENOTSUP,
			"the layout of PHP %u.%u cannot be read from its code; upgrade smolder",
			major, minor);
	}
}

static char *full_name(const struct symbol *symbol)
{
	switch (symbol->format) {
	case PHP_CODE_SCRIPT:
		return xstrdup("{main}");
	case PHP_CODE_INCLUDED:
		return xasprintf("{file:%s}", text_basename(symbol->file));
	case PHP_CODE_EVAL:
		return xstrdup("{eval}");
	default:
		return symbol->scope ? xasprintf("%s::%s", symbol->scope, symbol->name) : NULL;
	}
}

const struct runtime_module php_module = {
	.walker = WALKER_PHP,
	.describe = php_describe,
	.configure = configure,
	.line_at = runs_line_at,
	.full_name = full_name,
	.handlers = { "ZEND_" },
};
