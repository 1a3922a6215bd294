/* plugin_host MS LIBRARY...: loads, runs and unloads each library, and prints where it was. */
#include <dlfcn.h>
#include <stdio.h>

#include "workload.h"

int main(int argc, char **argv)
{
	for (int i = 2; i < argc; i++) {
		void *library = dlopen(argv[i], RTLD_NOW);
		void (*run)(int) = library ? dlsym(library, "run") : NULL;

		if (!run)
			return 1;
		run(atoi(argv[1]));
		printf("%p\n", run);
		dlclose(library);
	}
	return 0;
}
