#include "runtimes/hotspot/class_names.h"

#include <string.h>

#include "base/alloc.h"

static const char *const primitives['Z' + 1] = {
	['B'] = "byte", ['C'] = "char", ['D'] = "double", ['F'] = "float",
	['I'] = "int",	['J'] = "long", ['S'] = "short",  ['Z'] = "boolean",
};

void class_name_make_stable(char *class)
{
	char *address = strstr(class, "+0x") ?: strstr(class, "/0x"),
	     *lambda = strstr(class, "$$Lambda");

	if (address)
		*address = '\0';
	if (lambda)
		lambda[strlen("$$Lambda")] = '\0';
}

char *class_name_readable(const char *class)
{
	size_t dimensions = strspn(class, "[");
	unsigned char type = (unsigned char)class[dimensions];
	const char *start = class + dimensions + (dimensions && type == 'L');

	if (dimensions && type < ARRAY_SIZE(primitives) && primitives[type])
		start = primitives[type];

	size_t len = strcspn(start, ";");
	char *name = memcpy(xcalloc(len + 2 * dimensions + 1, 1), start, len), *end = name;

	class_name_make_stable(name);
	for (; *end; end++)
		*end = *end == '/' ? '.' : *end;
	for (*end = '\0'; dimensions--;)
		end = stpcpy(end, "[]");
	return name;
}
