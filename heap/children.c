#include "heap/children.h"

#include <unistd.h>

#include "base/compiler.h"

void children_close_all_but(const int *kept, size_t count)
{
	int last = -1;

	for (size_t i = 0; i < count; i++)
		last = MAX(last, kept[i]);
	for (int fd = 0; fd < last; fd++) {
		bool is_kept = false;

		for (size_t i = 0; i < count; i++)
			is_kept |= fd == kept[i];
		if (!is_kept)
			close(fd);
	}
	closefrom(last + 1);
}
