#include "agent/doctor/findings.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

void findings_add(struct findings *findings, enum verdict verdict, const char *topic,
		  const char *fmt, ...)
{
	static const char *const words[NR_VERDICTS] = { "ok", "skip", "warn", "FAIL" };
	char raw[4096], text[4096];
	va_list args;

	va_start(args, fmt);
	vsnprintf(raw, sizeof(raw), fmt, args);
	va_end(args);

	char *remedy = strstr(text_escape(text, sizeof(text), raw), "; ");

	if (remedy)
		*remedy = '\0';
	printf("%-4s  %-12s  %s\n", words[verdict], topic, text);
	if (remedy)
		printf("%18s  fix: %s\n", "", remedy + 2);
	fflush(stdout);
	findings->counts[verdict]++;
}
