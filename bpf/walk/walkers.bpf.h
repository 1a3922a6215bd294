/* The interpreters' walkers. runtimes/remote.c compiles them too, for threads that stay blocked. */
#pragma once

#include "runtimes/perl/bpf/walker.bpf.h"
#include "runtimes/php/bpf/walker.bpf.h"
#include "runtimes/python/bpf/walker.bpf.h"
#include "runtimes/ruby/bpf/walker.bpf.h"

/* Call it with the config and the walker in place. @s is the caller's own variable. */
static __always_inline void run_walker(struct scratch **s)
{
	(*s)->runtime.bytes_read = 0;
	(*s)->runtime.stack.compiled.text_size = 0;
	runtime_clear_symbol(*s);
	switch ((*s)->runtime.stack.walker) {
	case WALKER_PYTHON:
		walk_python(s);
		break;
	case WALKER_PHP:
		walk_php(s);
		break;
	case WALKER_RUBY:
		walk_ruby(s);
		break;
	case WALKER_PERL:
		walk_perl(s);
		break;
	}
}
