/* Finding the text of CRuby's strings, of its IDs, and of the names of its classes. */
#pragma once

#include "runtimes/ruby/bpf/walk.bpf.h"

/* The words of an object. */
#define RUBY_CLASS_WORD 1
#define RUBY_LEN_WORD 2
#define RUBY_TEXT_WORD 3  /* of a string that does not hold its text */
#define RUBY_ITEMS_WORD 4 /* of an array that does not hold its items */
#define RUBY_OWN_ITEMS 16
/* In 3.1, a string that holds its text has the length among its flags. */
#define RUBY_31_OWN_TEXT 16
#define RUBY_31_OWN_LEN(flags) ((flags) >> 14 & 0x1f)

/* An operator's ID is its serial number. Any other has four bits of kind below that. */
#define RUBY_ID_SERIAL(id) ((id) < 256 ? (id) : (id) >> 4)
#define RUBY_IDS_PER_ARRAY 512

/* Ruby sets these two as it makes a class, so they are among its first variables. */
#define RUBY_MAX_VARIABLES 4
#define RUBY_PATH_VARIABLE 0x707373616c635f5fULL     /* "__classp" of __classpath__ */
#define RUBY_ATTACHED_VARIABLE 0x6863617474615f5fULL /* "__attach" of __attached__ */
#define RUBY_ST_ENTRY_SIZE 24			     /* a hash, a key and a value */
#define RUBY_NO_SHAPE 0xffffffff

static __always_inline __u64 ruby_read_object(struct scratch *s, __u64 object)
{
	runtime_read(s, RUBY_WALK(s)->object, sizeof(RUBY_WALK(s)->object), object);
	return RUBY_WALK(s)->object[0] & RUBY_KIND_MASK;
}

/* Sets s->runtime.word to the @nth item of @array, or to 0. */
__noinline int ruby_read_item(struct scratch *s, __u64 array, __u64 nth)
{
	if (!s)
		return 0;

	const __u64 *words = RUBY_WALK(s)->object;

	s->runtime.word = 0;
	if (ruby_read_object(s, array) != RUBY_KIND_ARRAY)
		return 0;
	if (words[0] & RUBY_EMBED_FLAG)
		runtime_word(s, array + RUBY_OWN_ITEMS + 8 * nth);
	else if (nth < words[RUBY_LEN_WORD])
		runtime_word(s, words[RUBY_ITEMS_WORD] + 8 * nth);
	return 0;
}

static __always_inline __u64 ruby_item(struct scratch *s, __u64 array, __u64 nth)
{
	ruby_read_item(s, array, nth);
	return s->runtime.word;
}

/* Points a part of the symbol at the text of @string. False if it is no string. */
__noinline int ruby_find_string(struct scratch *s, __u64 part, __u64 string)
{
	if (!s || part >= NR_SYMBOL_PARTS)
		return false;

	struct symbol_source *source = &s->runtime.parts[part];
	const __u64 *words = RUBY_WALK(s)->object;

	source->len = 0;
	if (ruby_read_object(s, string) != RUBY_KIND_STRING)
		return false;
	source->addr = words[RUBY_TEXT_WORD];
	source->len = words[RUBY_LEN_WORD];
	if (words[0] & RUBY_EMBED_FLAG)
		return true;
	source->addr = string + RUBY_AT(s, string_text);
	if (RUBY_AT(s, string_text) == RUBY_31_OWN_TEXT)
		source->len = RUBY_31_OWN_LEN(words[0]);
	return true;
}

/* Likewise for the name of @id. Names are in an array of arrays, each beside its Symbol. */
static __always_inline bool ruby_find_id(struct scratch *s, __u64 part, __u64 id)
{
	__u64 serial = RUBY_ID_SERIAL(id);
	__u64 names =
		ruby_item(s, runtime_word(s, RUBY_CONFIG(s)->names), serial / RUBY_IDS_PER_ARRAY);

	return ruby_find_string(s, part, ruby_item(s, names, serial % RUBY_IDS_PER_ARRAY * 2));
}

/*
 * Ends the search for a class's name with @path, which may be no string. A class that has no name
 * yet may get one, and what is defined in it is meanwhile named after its address.
 */
static __always_inline void ruby_take_path(struct scratch *s, __u64 path)
{
	struct ruby_walk *w = RUBY_WALK(s);
	struct symbol_source *scope = &s->runtime.parts[SYMBOL_SCOPE];

	if (!ruby_find_string(s, SYMBOL_SCOPE, path) || (__u8)runtime_word(s, scope->addr) == '#')
		w->key = scope->len = 0;
	w->phase = RUBY_READ_SYMBOL;
}

/* A singleton class has no name, but may belong to a class or a module that has. */
static __always_inline void ruby_take_attached(struct scratch *s, __u64 attached)
{
	RUBY_WALK(s)->class = attached;
	RUBY_WALK(s)->format = RUBY_FORMAT_SINGLETON;
	RUBY_WALK(s)->phase = RUBY_FIND_CLASS;
}

/* Takes one step from w->class towards its name. */
__noinline int ruby_find_class(struct scratch *s)
{
	if (!s)
		return 0;

	struct ruby_walk *w = RUBY_WALK(s);
	__u64 kind = w->class ? ruby_read_object(s, w->class) : 0, flags = w->object[0];

	w->is_singleton = kind == RUBY_KIND_CLASS && (flags & RUBY_AT(s, singleton_flag));
	if (kind == RUBY_KIND_INCLUDED) {
		w->class = w->object[RUBY_CLASS_WORD];
	} else if ((kind != RUBY_KIND_CLASS && kind != RUBY_KIND_MODULE) ||
		   (w->is_singleton && w->format == RUBY_FORMAT_SINGLETON)) {
		/* It may only seem so because the collector has moved it. */
		w->key = w->is_collecting ? 0 : w->key;
		w->phase = RUBY_READ_SYMBOL;
	} else if (RUBY_AT(s, class_path) && w->is_singleton) {
		ruby_take_attached(s, runtime_word(s, w->class + RUBY_AT(s, class_attached)));
	} else if (RUBY_AT(s, class_path)) {
		ruby_take_path(s, runtime_word(s, w->class + RUBY_AT(s, class_path)));
	} else if (RUBY_AT(s, string_text) == RUBY_31_OWN_TEXT) {
		__u64 table = runtime_word(s, w->object[RUBY_31_CLASS_EXTENSION / 8] +
						      RUBY_31_EXTENSION_VARIABLES);

		w->variables = runtime_word(s, table + RUBY_31_TABLE_ENTRIES);
		w->nr_variables = runtime_word(s, table + RUBY_31_TABLE_END);
		w->variable = 0;
		w->phase = RUBY_FIND_VARIABLE;
	} else {
		w->variables = w->object[RUBY_32_CLASS_VARIABLES / 8];
		w->variable = RUBY_CONFIG(s)->vm_shapes ? flags >> 32 : RUBY_NO_SHAPE;
		w->phase = RUBY_FIND_VARIABLE;
	}
	return 0;
}

/* Whether @id names the variable that is sought. */
__noinline int ruby_is_sought(struct scratch *s, __u64 id)
{
	if (!s || !ruby_find_id(s, SYMBOL_SCOPE, id))
		return false;

	struct symbol_source *scope = &s->runtime.parts[SYMBOL_SCOPE];

	/* Those that a program sets start with '@'. */
	scope->len = 0;
	return runtime_word(s, scope->addr) ==
	       (RUBY_WALK(s)->is_singleton ? RUBY_ATTACHED_VARIABLE : RUBY_PATH_VARIABLE);
}

/* Looks at one more of a class's variables: in 3.1 from the first on, and in 3.2 from the last. */
__noinline int ruby_find_variable(struct scratch *s)
{
	if (!s)
		return 0;

	struct ruby_walk *w = RUBY_WALK(s);
	__u64 id = 0, value = 0;
	bool is_over;

	if (RUBY_AT(s, string_text) == RUBY_31_OWN_TEXT) {
		is_over = w->variable >= w->nr_variables || w->variable >= RUBY_MAX_VARIABLES;
		value = w->variables + w->variable++ * RUBY_ST_ENTRY_SIZE + 16;
		id = runtime_word(s, value - 8);
	} else {
		runtime_read(s, &w->shape, sizeof(w->shape),
			     runtime_word(s, w->vm + RUBY_CONFIG(s)->vm_shapes) +
				     w->variable * sizeof(w->shape));
		is_over = w->variable == RUBY_NO_SHAPE || !w->shape.nr_variables;
		w->variable = w->shape.parent;
		value = w->variables + 8 * (w->shape.nr_variables - 1ULL);
		id = w->shape.nr_variables <= RUBY_MAX_VARIABLES ? w->shape.name_id : 0;
	}
	if (is_over)
		value = 0;
	else if (id && ruby_is_sought(s, id))
		value = runtime_word(s, value);
	else
		return 0;
	if (w->is_singleton)
		ruby_take_attached(s, value);
	else
		ruby_take_path(s, value);
	return 0;
}
