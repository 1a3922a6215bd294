#include "report/stable_name.h"

#include <ctype.h>

#include "base/text.h"
#include "profile/import/text_input.h"

#define HEX "0123456789abcdefABCDEF"
#define RUST_HASH_DIGITS 16
#define LEAST_ADDRESS_DIGITS 4

static bool is_compilers_word(const char *word, size_t len)
{
	static const char *const words[] = { "isra",   "constprop", "part",	  "cold",
					     "llvm",   "lto_priv",  "localalias", "clone",
					     "__uniq", "__part",    "specialized" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (strlen(words[i]) == len && strncmp(word, words[i], len) == 0)
			return true;
	return false;
}

/* Whether all of @tail, which starts with a dot, is words such as isra and numbers. */
static bool is_suffix(const char *tail)
{
	bool has_word = false, has_number = false;

	for (const char *at = tail; *at == '.';) {
		size_t len = strcspn(++at, ".");
		bool is_number = len && strspn(at, "0123456789") == len;

		if (!is_number && !is_compilers_word(at, len))
			return false;
		has_word |= !is_number;
		has_number |= is_number;
		at += len;
	}
	/* Without a number, clone and part are as likely a Go or Java function's own name. */
	return has_word &&
	       (has_number || strcmp(tail, ".cold") == 0 || strcmp(tail, ".localalias") == 0);
}

/* "0x7f3a12" becomes "0x", wherever it is. */
static void cut_addresses(char *name)
{
	for (char *at = name; (at = strstr(at, "0x")); at += 2) {
		size_t digits = strspn(at + 2, HEX);

		if (digits >= LEAST_ADDRESS_DIGITS &&
		    (at == name || !isalnum((unsigned char)at[-1])))
			memmove(at + 2, at + 2 + digits, strlen(at + 2 + digits) + 1);
	}
}

void stable_name(char *name)
{
	char *clone = strstr(name, " [clone ."), *hash;

	if (clone)
		*clone = '\0';
	text_input_cut_offset(name);
	if (!*name)
		return;
	for (char *dot = name; (dot = strchr(dot + 1, '.'));) {
		if (is_suffix(dot)) {
			*dot = '\0';
			break;
		}
	}
	hash = name + strlen(name) - MIN(strlen(name), RUST_HASH_DIGITS + strlen("::h"));
	if (hash > name && text_starts_with(hash, "::h") &&
	    strspn(hash + 3, HEX) == RUST_HASH_DIGITS)
		*hash = '\0';
	if (strlen(name) >= 8 && !name[strspn(name, HEX)] && strpbrk(name, "0123456789"))
		memcpy(name, "0x", sizeof("0x"));
	cut_addresses(name);
}
