/*
 * The mangling is postfix: a context, a name, a signature, the kind of entity, and then what the
 * compiler derived from it. The signature is stepped over and not decoded.
 */
#include "symbolizer/demangle/swift.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "base/vec.h"

#define MAX_WORDS 26
#define MAX_NAMES 26
#define MAX_TEXT 1024
#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"

struct text {
	char chars[MAX_TEXT];
	size_t len;
};

struct parser {
	const char *at;
	bool failed;
	bool after_name; /* the last operator was one, so digits start a name and not an index */
	/* Later identifiers refer to the words of earlier ones by a letter. */
	struct {
		const char *start;
		size_t len;
	} words[MAX_WORDS];
	size_t nr_words;
};

/* The identifiers and types of a context in order, to which "AA", "AB" and so on refer. */
struct names {
	struct text of[MAX_NAMES]; /* empty for a type */
	size_t count;
};

struct spelling {
	const char *code, *text;
};

static const struct spelling standard_types[] = {
	{ "Sa", "Array" },	{ "Sb", "Bool" },     { "SD", "Dictionary" }, { "Sd", "Double" },
	{ "Sf", "Float" },	{ "Sh", "Set" },      { "Si", "Int" },	      { "SJ", "Character" },
	{ "Sl", "Collection" }, { "Sn", "Range" },    { "Sq", "Optional" },   { "SS", "String" },
	{ "Ss", "Substring" },	{ "ST", "Sequence" }, { "Su", "UInt" },	      {},
};

/* Entities with no name of their own, and those that have one. */
static const struct spelling unnamed_kinds[] = {
	{ "fC", ".__allocating_init" },
	{ "fc", ".init" },
	{ "fD", ".__deallocating_deinit" },
	{ "fd", ".deinit" },
	{ "ig", ".subscript.getter" },
	{ "is", ".subscript.setter" },
	{ "iM", ".subscript.modify" },
	{ "ir", ".subscript.read" },
	{},
};
static const struct spelling named_kinds[] = {
	{ "F", "" },
	{ "vg", ".getter" },
	{ "vs", ".setter" },
	{ "vM", ".modify" },
	{ "vr", ".read" },
	{ "vW", ".didset" },
	{ "vw", ".willset" },
	{ "vau", ".unsafeMutableAddressor" },
	{ "vpfi", ".initial_value" },
	{ "WZ", ".one_time_init" },
	{},
};

static bool take(struct parser *p, const char *code)
{
	if (!text_starts_with(p->at, code))
		return false;
	p->at += strlen(code);
	return true;
}

static const char *take_any(struct parser *p, const struct spelling *table)
{
	for (; table->code; table++)
		if (take(p, table->code))
			return table->text;
	return NULL;
}

static void put_len(struct parser *p, struct text *out, const char *chars, size_t len)
{
	p->failed |= len >= MAX_TEXT - out->len;
	if (p->failed)
		return;
	memcpy(out->chars + out->len, chars, len);
	out->len += len;
	out->chars[out->len] = '\0';
}

static void put(struct parser *p, struct text *out, const char *chars)
{
	put_len(p, out, chars, strlen(chars));
}

static bool at_digit(const struct parser *p)
{
	return !p->failed && isdigit((unsigned char)*p->at);
}

static size_t take_number(struct parser *p)
{
	size_t value = 0;

	while (at_digit(p)) {
		value = value * 10 + (size_t)(*p->at++ - '0');
		p->failed |= value >= MAX_TEXT;
	}
	return value;
}

/* A word starts at a letter, and ends at an underscore or where the case turns upper. */
static void learn_words(struct parser *p, const char *chars, size_t len)
{
	const char *start = NULL;

	for (const char *at = chars; at <= chars + len; at++) {
		unsigned char c = at < chars + len ? (unsigned char)*at : '_';

		if (start && (c == '_' || (isupper(c) && !isupper((unsigned char)at[-1])))) {
			if (at - start >= 2 && p->nr_words < MAX_WORDS) {
				p->words[p->nr_words].start = start;
				p->words[p->nr_words++].len = (size_t)(at - start);
			}
			start = NULL;
		}
		if (!start && c != '_' && !isdigit(c))
			start = at;
	}
}

static void take_identifier(struct parser *p, struct text *out)
{
	bool more_words = take(p, "0");

	p->failed |= more_words && *p->at == '0'; /* Punycode */
	do {
		while (more_words && !p->failed && isalpha((unsigned char)*p->at)) {
			unsigned char letter = (unsigned char)*p->at++;
			size_t word = (size_t)(tolower(letter) - 'a');

			more_words = islower(letter);
			if (word >= MAX_WORDS || !p->words[word].start)
				p->failed = true;
			else
				put_len(p, out, p->words[word].start, p->words[word].len);
		}
		if (take(p, "0"))
			return;

		size_t len = take_number(p);

		p->failed |= !len || strnlen(p->at, len) < len;
		if (p->failed)
			return;
		put_len(p, out, p->at, len);
		learn_words(p, p->at, len);
		p->at += len;
	} while (more_words);
}

static void remember(struct names *names, const struct text *name)
{
	if (names->count < MAX_NAMES)
		names->of[names->count++] = *name;
}

/* A reference to an earlier identifier. */
static bool take_known_name(struct parser *p, const struct names *names, struct text *name)
{
	size_t index = p->at[0] == 'A' ? (size_t)(p->at[1] - 'A') : MAX_NAMES;

	if (index >= names->count || !names->of[index].len)
		return false;
	*name = names->of[index];
	p->at += 2;
	return true;
}

/* An identifier, which may be an operator's or have a private declaration's file after it. */
static void take_name(struct parser *p, struct names *names, struct text *name)
{
	static const char operators[] = "& @/= >    <*!|+?%-~   ^ .";

	if (!take_known_name(p, names, name)) {
		take_identifier(p, name);
		remember(names, name);
	}
	if (take(p, "oi") || take(p, "op") || take(p, "oP")) {
		for (char *c = name->chars; *c && !p->failed; c++) {
			*c = islower((unsigned char)*c) ? operators[*c - 'a'] : ' ';
			p->failed |= *c == ' ';
		}
	}

	struct parser ahead = *p;

	if (at_digit(&ahead)) {
		take_identifier(&ahead, &(struct text){});
		if (!ahead.failed && take(&ahead, "LL")) {
			*p = ahead;
			remember(names, &(struct text){});
		}
	}
}

/* Leaves the first identifier that is no part of the context in @name. */
static void take_context(struct parser *p, struct text *path, struct text *name)
{
	const char *type = take_any(p, standard_types);
	struct names names = {};

	if (type) {
		put(p, path, "Swift.");
		put(p, path, type);
	} else if (take(p, "s")) {
		put(p, path, "Swift");
	} else if (take(p, "So")) {
		put(p, path, "__C");
	} else {
		take_identifier(p, path);
		remember(&names, path);
	}
	while (!p->failed) {
		/* An extension, in the standard library or in a module that has been named. */
		if (take(p, "sE"))
			continue;
		if (p->at[0] == 'A' && isupper((unsigned char)p->at[1]) && p->at[2] == 'E') {
			p->at += 3;
			continue;
		}
		if (!at_digit(p) && !take_known_name(&(struct parser){ p->at }, &names, name))
			return;
		*name = (struct text){};
		take_name(p, &names, name);
		p->after_name = true;
		if (take(p, "C") || take(p, "V") || take(p, "O") || take(p, "P")) {
			put(p, path, ".");
			put(p, path, name->chars);
			remember(&names, &(struct text){});
		} else if (!take(p, "E")) {
			return;
		}
		*name = (struct text){};
	}
}

/* Steps over one operator of a signature. */
static void skip_operator(struct parser *p)
{
	size_t digits = strspn(p->at, DIGITS);
	bool is_name =
		digits && (p->at[digits] != '_' || p->after_name || (digits > 1 && *p->at == '0'));

	p->after_name = is_name || *p->at == 's' || *p->at == 'A';
	if (is_name) {
		take_identifier(p, &(struct text){});
		return;
	}
	if (digits) {
		p->at += digits + 1;
		return;
	}

	char code = *p->at;

	/* A local declaration, or an extension with constraints, would make the path wrong. */
	p->failed |= !code || code == 'L' || code == 'E';
	if (p->failed)
		return;
	p->at++;
	if (code == 'A' || code == 'S')
		p->at += strspn(p->at, code == 'A' ? DIGITS LOWER : DIGITS);
	if (code == 'S')
		take(p, "c");
	if (strchr("ASBQXY", code) && *p->at)
		p->at++;
}

/*
 * A witness is the conforming type, the protocol, the conformance's module, and the protocol again
 * as the context of its requirement. Steps from the end of the type to the requirement's @name.
 */
static void take_conformance(struct parser *p, struct text *name)
{
	static const char standard_protocols[] = "BEeFGHjKkLlMmQTtUXxYyZz";
	char protocol = '\0';

	while (!p->failed && !take(p, "P")) {
		char standard = *p->at == 'S' && p->at[1] && strchr(standard_protocols, p->at[1]) ?
					p->at[1] :
					'\0';

		skip_operator(p);
		/* Before an R, it is a constraint on a generic parameter. */
		if (standard && standard == protocol && *p->at != 'R')
			break;
		protocol = protocol ?: standard;
	}
	*name = (struct text){};
	if (at_digit(p))
		take_name(p, &(struct names){}, name);
}

/* If the rest is a closure's signature and mark, takes it and returns its number; or 0. */
static size_t take_closure(struct parser *p)
{
	struct parser ahead = *p;

	while (!ahead.failed && !take(&ahead, "fU")) {
		ahead.failed |= take_any(&ahead, named_kinds) || text_starts_with(ahead.at, "f");
		skip_operator(&ahead);
	}

	size_t number = at_digit(&ahead) ? take_number(&ahead) + 2 : 1;

	if (ahead.failed || !take(&ahead, "_"))
		return 0;
	*p = ahead;
	return number;
}

/* Whether @rest marks the function itself, a specialization of it or a part of an async one. */
static bool is_same_function(const char *rest)
{
	const char *mark = strrchr(rest, 'T');

	if (!rest[0] || rest[0] == '.')
		return true;
	/* Any of these may have been merged with its equals. */
	if (mark && mark > rest && mark[1] == 'm')
		mark = memrchr(rest, 'T', (size_t)(mark - rest));
	if (!mark || strstr(rest, "L_") || !mark[1])
		return false;
	return strchr("gGf", mark[1]) || (mark == rest && strchr("YQm", mark[1]));
}

/*
 * A reabstraction thunk adapts a closure to another calling convention. It has no name, only two
 * function types, which end in '_', and perhaps a generic signature, which ends in 'l'.
 */
static char *name_thunk(const char *mangled)
{
	if (text_ends_with(mangled, "_TR") || text_ends_with(mangled, "lTR"))
		return xstrdup("reabstraction thunk");
	if (text_ends_with(mangled, "_TRTA") || text_ends_with(mangled, "lTRTA"))
		return xstrdup("partial apply for reabstraction thunk");
	return NULL;
}

bool swift_is_mangled(const char *name)
{
	return text_starts_with(name, "$s") || text_starts_with(name, "$S");
}

char *swift_demangle(const char *mangled)
{
	if (!swift_is_mangled(mangled))
		return NULL;

	char *thunk = name_thunk(mangled);

	if (thunk)
		return thunk;

	struct parser p = { .at = mangled + 2 };
	struct text path = {}, name = {};
	const char *kind = NULL;
	const char *mark = strstr(mangled, "TW");

	while (mark && mark[2] && mark[2] != 'T' && mark[2] != '.')
		mark = strstr(mark + 1, "TW");
	take_context(&p, &path, &name);
	if (mark)
		take_conformance(&p, &name);
	while (!p.failed && !(kind = take_any(&p, unnamed_kinds))) {
		if ((kind = take_any(&p, named_kinds))) {
			p.failed |= !name.len;
			put(&p, &path, ".");
			put(&p, &path, name.chars);
			break;
		}
		skip_operator(&p);
	}
	if (p.failed || !kind)
		return NULL;
	put(&p, &path, kind);
	take(&p, "Z"); /* static */
	for (size_t number; !p.failed && (number = take_closure(&p));) {
		AUTO(free) char *inner = xasprintf("closure #%zu in %s", number, path.chars);

		path.len = 0;
		put(&p, &path, inner);
	}

	const char *prefix = take(&p, "TA")	    ? "partial apply for " :
			     mark && take(&p, "TW") ? "protocol witness for " :
						      "";

	p.failed |= mark && p.at != mark + 2;
	return !p.failed && is_same_function(p.at) ? xasprintf("%s%s", prefix, path.chars) : NULL;
}
