/* Files that systemd's LoadCredential=, or a mounted Secret, puts in $CREDENTIALS_DIRECTORY. */
#include "config/sources.h"

#include "base/alloc.h"
#include "base/text.h"

#define VARIABLE "CREDENTIALS_DIRECTORY="
#define SUFFIX "-file"

/* The credential smolder.bearer-token stands for bearer-token-file. */
static char *path_for(const char *dir, const struct setting *setting)
{
	const char *suffix = strstr(setting->name, SUFFIX);

	if (!suffix || strcmp(suffix, SUFFIX) != 0)
		return NULL;
	return xasprintf("%s/smolder.%.*s", dir, (int)(suffix - setting->name), setting->name);
}

void sources_read_credentials(char **envp, struct assignments *out)
{
	const char *dir = "";

	for (char **at = envp; at && *at; at++)
		if (text_starts_with(*at, VARIABLE))
			dir = *at + strlen(VARIABLE);
	if (!*dir)
		return;
	settings_for_each(setting) {
		AUTO(free) char *path = path_for(dir, setting);

		if (path && access(path, F_OK) == 0)
			vec_push(out, (struct assignment){
					      setting, TAKE(path), { CONFIG_FROM_CREDENTIAL } });
	}
}
