/* Usage: sink DIR. Accepts every HTTP request on 127.0.0.1:4040, and keeps each in a file. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define LENGTH "content-length:"

static int copy_request(FILE *from, FILE *to)
{
	char line[4096] = "";
	long left = 0;

	while (strcmp(line, "\r\n") != 0) {
		if (!fgets(line, sizeof(line), from))
			return -1;
		if (strncasecmp(line, LENGTH, strlen(LENGTH)) == 0)
			left = strtol(line + strlen(LENGTH), NULL, 10);
		fputs(line, to);
	}
	for (int byte; left && (byte = fgetc(from)) != EOF; left--)
		fputc(byte, to);
	return left ? -1 : fflush(to);
}

static void serve(int client, int number)
{
	FILE *from = fdopen(client, "r"), *to = fopen(".part", "w");
	char name[16];

	if (!from || !to)
		exit(1);
	snprintf(name, sizeof(name), "%06d", number);
	if (copy_request(from, to) == 0 && rename(".part", name) == 0)
		dprintf(client, "HTTP/1.1 200 OK\r\nContent-Type: application/proto\r\n"
				"Content-Length: 0\r\nConnection: close\r\n\r\n");
	fclose(to);
	fclose(from);
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = { AF_INET, htons(4040), { htonl(INADDR_LOOPBACK) } };
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	if (argc != 2 || chdir(argv[1]) < 0 || listener < 0 ||
	    bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(listener, 64) < 0)
		return 1;
	for (int number = 0, client; (client = accept(listener, NULL, NULL)) >= 0; number++)
		serve(client, number);
	return 1;
}
