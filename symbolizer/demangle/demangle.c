#include "symbolizer/demangle/demangle.h"

#include <ctype.h>
#include <setjmp.h>
#include <string.h>

/* The demangler needs nothing from libiberty.h, whose allocators clash with ours. */
#define LIBIBERTY_H
#include <libiberty/ansidecl.h>
#include <libiberty/demangle.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "symbolizer/demangle/swift.h"

/* Before template arguments are taken out. Substitutions can double a name with each few bytes. */
#define MAX_EXPANDED 65536
#define PLT_SUFFIX "@plt"

typedef int (*printer)(const char *name, int options, demangle_callbackref emit, void *ctx);

struct output {
	jmp_buf full;
	size_t len;
	char text[MAX_EXPANDED + 1];
};

static void emit(const char *text, size_t len, void *ctx)
{
	struct output *out = ctx;

	if (len > MAX_EXPANDED - out->len)
		longjmp(out->full, 1);
	memcpy(out->text + out->len, text, len);
	out->len += len;
	out->text[out->len] = '\0';
}

static bool print(printer language, const char *name, int options, struct output *out)
{
	out->len = 0;
	if (setjmp(out->full))
		return false;
	return language(name, options, emit, out) && out->len;
}

static bool is_word_char(char c)
{
	return isalnum((unsigned char)c) || c == '_' || (c & 0x80);
}

/* What follows the bracket that closes the one at @at, or NULL. */
static const char *skip_brackets(const char *at)
{
	for (int angles = 0, parens = 0; *at; at++) {
		parens += (*at == '(') - (*at == ')');
		/* A comparison in a template argument is printed in parentheses. */
		if (!parens)
			angles += (*at == '<') - (*at == '>' && at[-1] != '-');
		if (!angles && !parens)
			return at + 1;
	}
	return NULL;
}

/* The length of "operator" at @at with the brackets that are its name, or 0. */
static size_t operator_len(const char *at)
{
	static const char *const names[] = { "operator<=>", "operator<<", "operator<",
					     "operator()" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (text_starts_with(at, names[i]))
			return strlen(names[i]);
	return 0;
}

/*
 * Drops each <...> and (...) that follows a name. Those that stand alone stay, such as
 * "(anonymous namespace)" and Rust's "<T as Trait>".
 */
static void drop_arguments(char *text, bool is_rust)
{
	char *to = text;
	bool after_name = false;

	for (const char *at = text; *at;) {
		size_t keep = is_rust || after_name ? 0 : operator_len(at);
		const char *end = NULL;

		if (keep) {
			memmove(to, at, keep);
			to += keep;
			at += keep + text_starts_with(at + keep, " <");
			after_name = true;
			continue;
		}
		if (is_rust && text_starts_with(at, "::<") && !text_starts_with(at, "::<impl "))
			end = skip_brackets(at + 2);
		else if (after_name && (*at == '<' || (*at == '(' && !is_rust)))
			end = skip_brackets(at);
		if (end) {
			at = end + (text_starts_with(end, " const::") ? strlen(" const") : 0);
			continue;
		}
		after_name = is_word_char(*at) || (!is_rust && strchr("]=+-*/%&|^~!>", *at));
		*to++ = *at++;
	}
	*to = '\0';
}

static char *demangle_with(const char *name, bool full, struct output *out)
{
	/* With its limit on recursion, libiberty refuses any name over 1,024 bytes. */
	int cxx_options = DMGL_NO_RECURSE_LIMIT | (full ? DMGL_PARAMS | DMGL_ANSI : 0);
	/* Rust goes first: its legacy names are also valid C++. */
	bool is_rust = print(rust_demangle_callback, name, full ? DMGL_VERBOSE : 0, out);

	if (!is_rust && !print(cplus_demangle_v3_callback, name, cxx_options, out))
		return NULL;
	if (!full)
		drop_arguments(out->text, is_rust);
	return strlen(out->text) <= DEMANGLE_MAX_OUTPUT ? xstrdup(out->text) : NULL;
}

bool demangle_applies(const char *name)
{
	return (text_starts_with(name, "_Z") || (text_starts_with(name, "_R") && name[2]) ||
		swift_is_mangled(name)) &&
	       strnlen(name, DEMANGLE_MAX_INPUT + 1) <= DEMANGLE_MAX_INPUT;
}

char *demangle(const char *name, enum demangle_style style)
{
	if (style == DEMANGLE_NONE || !demangle_applies(name))
		return NULL;

	const char *suffix = text_ends_with(name, PLT_SUFFIX) ? PLT_SUFFIX : "";
	AUTO(free) char *bare = xstrndup(name, strlen(name) - strlen(suffix));
	AUTO(free) struct output *out = xmalloc(sizeof(*out));
	AUTO(free) char *text = NULL;

	if (swift_is_mangled(bare))
		text = swift_demangle(bare);
	else if (style != DEMANGLE_FULL || !(text = demangle_with(bare, true, out)))
		text = demangle_with(bare, false, out);
	return text && text[0] ? xasprintf("%s%s", text, suffix) : NULL;
}
