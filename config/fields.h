/* For writing a table of settings. Define SETTINGS_STRUCT first, as the type that they fill. */
#pragma once

#include "config/settings.h"

/* A member of the wrong C type does not compile. */
#define FIELD(kind, c_type, member)                                       \
	.type = (kind), .size = sizeof(c_type),                           \
	.offset = _Generic(((SETTINGS_STRUCT *)0)->member, typeof(c_type) \
			   : offsetof(SETTINGS_STRUCT, member))
#define RANGE(kind, member, low, high) FIELD(kind, uint64_t, member), .min = (low), .max = (high)

#define SWITCH(member) FIELD(SETTING_SWITCH, bool, member)
#define TEXT(member, what) FIELD(SETTING_TEXT, char *, member), .placeholder = (what)
#define CHOICE(member, names) \
	FIELD(SETTING_CHOICE, unsigned int, member), .choices = (names), .placeholder = "NAME"
#define NUMBER(member, low, high) RANGE(SETTING_NUMBER, member, low, high), .placeholder = "N"
#define SIZE(member, low, high) RANGE(SETTING_SIZE, member, low, high), .placeholder = "SIZE"
#define DURATION(member, low, high) \
	RANGE(SETTING_DURATION, member, low, high), .placeholder = "TIME"
#define ITEMS(member, what, between, most)                                   \
	FIELD(SETTING_ITEMS, struct strings, member), .placeholder = (what), \
						      .separators = (between), .max_items = (most)
