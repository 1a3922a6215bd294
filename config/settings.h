/* The table of settings. A row gives a flag, a variable, a key in the file, help and the manual. */
#pragma once

#include "config/config.h"

enum setting_type {
	SETTING_SWITCH,	  /* bool */
	SETTING_NUMBER,	  /* uint64_t */
	SETTING_SIZE,	  /* uint64_t, in bytes */
	SETTING_DURATION, /* uint64_t, in nanoseconds */
	SETTING_SHARE,	  /* uint64_t, in millionths */
	SETTING_CHOICE,	  /* an enum */
	SETTING_TEXT,	  /* char * */
	SETTING_URL,	  /* char * */
	SETTING_KINDS,	  /* unsigned int */
	SETTING_PIDS,	  /* struct config_pids */
	SETTING_PATHS,	  /* struct strings */
	SETTING_ITEMS,	  /* struct strings */
	SETTING_LABELS,	  /* struct labels */
	SETTING_HEADERS,  /* struct labels, whose values are never shown */
};

enum setting_scope {
	SETTING_ANY_MODE,
	SETTING_ONESHOT_ONLY,
	SETTING_DAEMON_ONLY,
};

struct setting {
	const char *heading; /* starts a group in the help and the manual */
	const char *name;
	char letter; /* of the short flag */
	enum setting_type type;
	enum setting_scope scope;
	bool reloads;	     /* the daemon takes a new value on SIGHUP */
	size_t offset, size; /* in struct config, or in a command's own struct */
	uint64_t min, max;
	bool may_be_auto;	    /* "auto" gives CONFIG_AUTO */
	const char *const *choices; /* by value, with a NULL at the end */
	/* For items: what comes between them, how many there may be, and an optional check. */
	const char *separators;
	size_t max_items;
	int (*check)(const char *item, struct error *err);
	const char *placeholder;
	const char *preset;	    /* the default, as a user would write it */
	const char *oneshot_preset; /* where that differs with --oneshot */
	const char *help;
};

extern const struct setting settings[];
extern const size_t nr_settings;

#define settings_for_each(it) \
	for (const struct setting *it = settings; it < settings + nr_settings; it++)

/* Names match in either case, and with '_' for '-'. NULL if there is none. */
const struct setting *settings_find_in(const struct setting *rows, size_t count, const char *name);
/* The setting that @name is likely a slip for, or NULL. @strict leaves out mere abbreviations. */
const struct setting *settings_nearest_in(const struct setting *rows, size_t count,
					  const char *name, bool strict);
#define settings_find(name) settings_find_in(settings, nr_settings, name)
#define settings_nearest(name, strict) settings_nearest_in(settings, nr_settings, name, strict)
/* "SMOLDER_STATE_DIR". The caller frees it. */
MUST_CHECK char *setting_variable(const struct setting *setting);
/* Whether repeating it adds to it. */
bool setting_is_list(const struct setting *setting);
bool setting_applies(const struct setting *setting, bool oneshot);
