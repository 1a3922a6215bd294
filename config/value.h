/* One setting's member of the struct that its table is for, to and from text. */
#pragma once

#include "config/quantity.h"
#include "config/settings.h"

/* Sets the member, or adds to it if it is a list. The message does not name the setting. */
MUST_CHECK int value_parse(const struct setting *setting, void *config, const char *text,
			   struct error *err);
/* Frees the member and makes it zero. */
void value_clear(const struct setting *setting, void *config);
void value_swap(const struct setting *setting, struct config *a, struct config *b);
/* Whether value_format() shows the two alike. */
bool value_equal(const struct setting *setting, const struct config *a, const struct config *b);
/* The value, or item @index of a list, without secrets; NULL past the end. The caller frees it. */
MUST_CHECK char *value_format(const struct setting *setting, const struct config *config,
			      size_t index);
/* "auto, copy, fp" or "1 to 10000"; NULL if any text will do. The caller frees it. */
MUST_CHECK char *value_describe(const struct setting *setting);

/* What parsing and formatting share. Lists of names end with NULL. */

static inline void *value_member(const struct setting *setting, const void *config)
{
	return (char *)config + setting->offset;
}

enum quantity value_quantity(const struct setting *setting);
void value_list_kinds(unsigned int kinds, const char *names[NR_PROFILE_KINDS + 1]);
MUST_CHECK char *value_join(const char *const *names, const char *separator); /* to be freed */
