#include "agent/reload.h"

#include "config/value.h"

void reload_adopt(struct config *running, struct config *fresh)
{
	AUTO(bytes) struct bytes fixed = {};

	settings_for_each(setting) {
		if (setting->reloads) {
			value_swap(setting, running, fresh);
		} else if (!value_equal(setting, running, fresh)) {
			vec_append(&fixed, ", ", fixed.len ? 2 : 0);
			vec_append(&fixed, setting->name, strlen(setting->name));
		}
	}
	log_set_level(running->log_level);
	log_set_format(running->log_format);
	if (fixed.len)
		log_warn("these settings keep their old values until a restart: %.*s",
			 (int)fixed.len, (const char *)fixed.items);
}
