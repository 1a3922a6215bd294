#include "runtimes/perl/perl.h"

#include "base/alloc.h"
#include "runtimes/perl/indexer/describe.h"
#include "runtimes/runs.h"
#include "runtimes/symbols.h"

static int configure(const struct index_runtime *facts, const struct runtime_target *target,
		     __u64 config[RUNTIME_CONFIG_WORDS], struct error *err)
{
	struct perl_file file;
	struct perl_config *c = &file.config;
	__u64 *addresses[] = { &c->first_interpreter, &c->thread_key, &c->cop, &c->level,
			       &c->jump };

	memcpy(&file, facts->facts, sizeof(file));

	uint64_t bias = target->code_addr - file.code_vaddr;

	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
		*addresses[i] += *addresses[i] ? bias : 0;
	c->interpreter = tls_moved(c->interpreter, bias);
	memcpy(config, c, sizeof(*c));
	switch (file.fault) {
	case PERL_READABLE:
		return 0;
	case PERL_TOO_OLD:
		return error_msg(err, -ENOTSUP, "Perl 5.%u is older than 5.30; upgrade it",
				 c->layout.release);
	default:
		return error_msg(
			err, -ENOTSUP,
			"the layout of Perl 5.%u cannot be read from its code; upgrade smolder",
			c->layout.release);
	}
}

static char *full_name(const struct symbol *symbol)
{
	switch (symbol->format) {
	case PERL_FORMAT_MAIN:
		return xstrdup("(main)");
	case PERL_FORMAT_EVAL:
		return xstrdup("(eval)");
	default:
		return symbol->scope ? xasprintf("%s::%s", symbol->scope, symbol->name) : NULL;
	}
}

const struct runtime_module perl_module = {
	.walker = WALKER_PERL,
	.describe = perl_describe,
	.configure = configure,
	.line_at = runs_line_at,
	.full_name = full_name,
	/* In a call from C, an eval enters the loop again, through docatch(). */
	.run_resumes_within = 2,
};
