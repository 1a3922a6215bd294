#include "http/libcurl.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

static struct libcurl functions;
static struct error load_error;

static int load(struct error *err)
{
	static const struct {
		const char *name;
		void **slot;
	} symbols[] = {
#define SYMBOL(name) { "curl_" #name, (void **)&functions.name },
		LIBCURL_FUNCTIONS(SYMBOL)
	};
	void *library = dlopen("libcurl.so.4", RTLD_NOW) ?: dlopen("libcurl-gnutls.so.4", RTLD_NOW);

	if (!library)
		return error_msg(err, -ENOENT,
				 "sending needs libcurl: %s; install the package libcurl4",
				 dlerror());
	for (size_t i = 0; i < ARRAY_SIZE(symbols); i++) {
		*symbols[i].slot = dlsym(library, symbols[i].name);
		if (!*symbols[i].slot)
			return error_msg(err, -ENOSYS, "libcurl has no %s; install 7.66 or later",
					 symbols[i].name);
	}

	CURLcode code = functions.global_init(CURL_GLOBAL_DEFAULT);

	return code ? error_msg(err, -EIO, "start libcurl: %s", functions.easy_strerror(code)) : 0;
}

static void load_once(void)
{
	load(&load_error);
}

int libcurl_load(const struct libcurl **out, struct error *err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load_once);
	if (load_error.code) {
		*err = load_error;
		return error_code(err);
	}
	*out = &functions;
	return 0;
}
