#include "config/sources.h"

#include "base/alloc.h"
#include "base/text.h"

#define PREFIX "SMOLDER_"

int sources_read_env(char **envp, struct assignments *out, struct error *err)
{
	for (char **at = envp; at && *at; at++) {
		const char *equals = strchr(*at, '=');

		/* Unit files and manifests leave a variable empty to mean that it is not set. */
		if (!text_starts_with(*at, PREFIX) || !equals || !equals[1])
			continue;

		AUTO(free) char *variable = xstrndup(*at, (size_t)(equals - *at));
		const char *name = variable + strlen(PREFIX);
		const struct setting *setting = settings_find(name);

		if (setting) {
			vec_push(out, (struct assignment){
					      setting, xstrdup(equals + 1), { CONFIG_FROM_ENV } });
			continue;
		}
		/*
		 * Only a near miss is an error. Others use the prefix too: Kubernetes sets
		 * SMOLDER_PORT and more for a Service named smolder.
		 */
		setting = settings_nearest(name, true);
		if (setting) {
			AUTO(free) char *meant = setting_variable(setting);

			return error_msg(err, -EINVAL, "unknown variable %s; did you mean %s?",
					 variable, meant);
		}
	}
	return 0;
}
