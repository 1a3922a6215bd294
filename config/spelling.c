#include "config/spelling.h"

#include <ctype.h>
#include <string.h>

#define MAX_WORD 64

static int fold(char c)
{
	return c == '_' ? '-' : tolower((unsigned char)c);
}

bool spelling_equal(const char *a, const char *b)
{
	for (; *a && fold(*a) == fold(*b); a++)
		b++;
	return !*a && !*b;
}

/* Insertions, deletions, replacements and swaps of neighbours each count one. */
static size_t distance(const char *a, const char *b)
{
	size_t a_len = strnlen(a, MAX_WORD), b_len = strnlen(b, MAX_WORD);
	uint8_t cost[MAX_WORD + 1][MAX_WORD + 1] = { 0 };

	for (size_t i = 0; i <= MAX_WORD; i++)
		cost[i][0] = cost[0][i] = (uint8_t)i;
	for (size_t i = 1; i <= a_len; i++) {
		for (size_t j = 1; j <= b_len; j++) {
			int best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;

			best = MIN(best, cost[i - 1][j - 1] + (fold(a[i - 1]) != fold(b[j - 1])));
			if (i > 1 && j > 1 && fold(a[i - 1]) == fold(b[j - 2]) &&
			    fold(a[i - 2]) == fold(b[j - 1]))
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = (uint8_t)best;
		}
	}
	return cost[a_len][b_len];
}

int spelling_nearest(const char *word, const char *const *names, bool strict)
{
	size_t len = strlen(word), least = SIZE_MAX;
	size_t max_slips = len < 5 ? 1 : strict ? 2 : MAX(len / 3, 2);
	int nearest = -1;

	for (int i = 0; names[i]; i++) {
		size_t slips = distance(word, names[i]);
		bool overlap =
			len >= 3 && (strcasestr(names[i], word) || strcasestr(word, names[i]));

		if (slips < least && (slips <= max_slips || (overlap && !strict))) {
			least = slips;
			nearest = i;
		}
	}
	return nearest;
}
