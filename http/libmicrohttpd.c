#include "http/libmicrohttpd.h"

#include <dlfcn.h>
#include <errno.h>

int libmicrohttpd_load(struct libmicrohttpd *functions, struct error *err)
{
	const struct {
		const char *name;
		void **slot;
	} symbols[] = {
#define SYMBOL(name) { "MHD_" #name, (void **)&functions->name },
		LIBMICROHTTPD_FUNCTIONS(SYMBOL)
	};
	void *library = dlopen("libmicrohttpd.so.12", RTLD_NOW);

	if (!library)
		return error_msg(
			err, -ENOENT,
			"listening needs libmicrohttpd: %s; install the package libmicrohttpd12",
			dlerror());
	for (size_t i = 0; i < ARRAY_SIZE(symbols); i++) {
		*symbols[i].slot = dlsym(library, symbols[i].name);
		if (!*symbols[i].slot)
			return error_msg(err, -ENOSYS,
					 "libmicrohttpd has no %s; install 0.9.71 or later",
					 symbols[i].name);
	}
	return 0;
}
