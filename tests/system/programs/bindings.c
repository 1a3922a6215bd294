/*
 * bindings PLUGIN...: after a byte of input or its end, loads each plugin with RTLD_DEEPBIND and
 * runs it. Then it hands blocks to the last plugin to free, and frees others by libc's own symbol.
 * With -DPLUGIN this is such a plugin, which -DOWN_MALLOC gives an allocator of its own.
 */
#include <dlfcn.h>

#include "workload.h"

#define BLOCKS 100

static void *volatile kept;

#ifdef OWN_MALLOC
static char arena[1 << 20];
static size_t used;

FRAME void *malloc(size_t size)
{
	used += size;
	return arena + used - size;
}

FRAME void free(void *ptr)
{
	if ((char *)ptr < arena || (char *)ptr >= arena + sizeof(arena))
		abort();
}
#define plugin_leak own_plugin_leak
#endif

#ifdef PLUGIN
static FRAME void plugin_leak(void)
{
	for (int i = 0; i < BLOCKS; i++) {
		kept = malloc(1000);
		free(malloc(16));
	}
}

void plugin_run(void)
{
	plugin_leak();
}

void plugin_take(void *block)
{
	free(block);
}
#else
INLINE void hand_over(void (*take)(void *))
{
	void *blocks[BLOCKS];

	for (int i = 0; take && i < BLOCKS; i++)
		kept = blocks[i] = malloc(5000);
	for (int i = 0; take && i < BLOCKS; i++)
		take(blocks[i]);
}

FRAME void freed_by_plugin(void *plugin)
{
	hand_over(dlsym(plugin, "plugin_take"));
}

FRAME void freed_by_handle(void)
{
	hand_over(dlsym(dlopen("libc.so.6", RTLD_NOW), "free"));
}

int main(int argc, char **argv)
{
	void *plugins[argc];

	if (argc < 2)
		return 2;
	for (int i = 1; i < argc; i++)
		plugins[i] = dlopen(argv[i], RTLD_NOW | (getenv("SHALLOW") ? 0 : RTLD_DEEPBIND));
	say_ready();
	wait_for_input();
	for (int i = 1; i < argc; i++)
		((void (*)(void))dlsym(plugins[i], "plugin_run"))();
	freed_by_plugin(plugins[argc - 1]);
	freed_by_handle();
	return 0;
}
#endif
