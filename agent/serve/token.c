#include "agent/serve/token.h"

#include <fcntl.h>

#include "base/base64.h"
#include "base/cleanup.h"
#include "base/file.h"

int token_load(const char *path, struct token *token, struct error *err)
{
	AUTO(bytes) struct bytes file = {};

	*token = (struct token){};
	if (!path)
		return 0;
	if (file_read(AT_FDCWD, path, 4096, &file, err) < 0)
		return error_wrap(err, "--listen-token-file");

	size_t len = strcspn((char *)file.items, "\r\n");

	if (!len || len > TOKEN_MAX_BYTES)
		return error_msg(
			err, -EINVAL,
			"--listen-token-file: %s has no token; put 1 to %d bytes on its first line",
			path, TOKEN_MAX_BYTES);
	memcpy(token->text, file.items, len);
	return 0;
}

static const char *after(const char *text, const char *scheme)
{
	return strncasecmp(text, scheme, strlen(scheme)) == 0 ? text + strlen(scheme) : NULL;
}

bool token_admits(const struct token *token, const char *authorization)
{
	const char *offer = after(authorization, "Bearer "),
		   *basic = after(authorization, "Basic ");
	char user_and_password[2 * TOKEN_MAX_BYTES];
	struct token padded = {};
	volatile char difference = 0;

	if (basic && base64_decode_text(basic, user_and_password, sizeof(user_and_password))) {
		offer = strchr(user_and_password, ':');
		offer = offer ? offer + 1 : NULL;
	}
	if (!offer || !*offer || strlen(offer) > TOKEN_MAX_BYTES)
		return false;
	memcpy(padded.text, offer, strlen(offer));
	for (size_t i = 0; i < sizeof(padded.text); i++)
		difference |= padded.text[i] ^ token->text[i];
	return !difference;
}
