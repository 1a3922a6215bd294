#include "profile/origin.h"

#include <ctype.h>

#include "base/text.h"

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })

static bool has_any(const char *text, const char *const *parts)
{
	while (*parts && !strstr(text, *parts))
		parts++;
	return *parts;
}

static bool starts_with_any(const char *text, const char *const *starts)
{
	while (*starts && !text_starts_with(text, *starts))
		starts++;
	return *starts;
}

static bool is_in_package(const char *path)
{
	return has_any(path, LIST("site-packages/", "dist-packages/", "node_modules/", ".egg/"));
}

/* A script in a bin folder mostly just starts a package, as gunicorn's does. */
static bool is_launcher(const char *path)
{
	const char *name = text_basename(path);

	return name - path >= 5 && text_starts_with(name - 5, "/bin/") && !strchr(name, '.');
}

static enum frame_origin origin_of_source(const char *path)
{
	if (is_in_package(path) || is_launcher(path))
		return ORIGIN_PACKAGE;
	/* <frozen os> and the <string> of namedtuple's methods have no file, and nor does -c. */
	if ((*path == '<' && strcmp(path, "<stdin>") != 0) || text_starts_with(path, "node:") ||
	    has_any(path, LIST("/lib/python3", "/lib64/python3", "/lib/pypy3")))
		return ORIGIN_STANDARD;
	return ORIGIN_APP;
}

/* V8 writes "JS:*name /path/file.js:1:2", and other kinds of code have other prefixes. */
static enum frame_origin origin_of_script(const char *name)
{
	const char *place = strrchr(name, ' ');

	if (is_in_package(name))
		return ORIGIN_PACKAGE;
	return place && text_starts_with(place, " node:") ? ORIGIN_STANDARD : ORIGIN_APP;
}

/* The JVM writes "int a.b.C.f(int)", and .NET "void [Assembly] A.B::f()". */
static enum frame_origin origin_of_method(const char *name)
{
	const char *start = name + strcspn(name, "(");

	while (start > name && start[-1] != ' ')
		start--;
	start += *start == 'L' && islower((unsigned char)start[1]);
	if (starts_with_any(start, LIST("java.", "java/", "javax.", "javax/", "jdk.", "jdk/",
					"sun.", "sun/", "com.sun.", "kotlin.", "scala.", "System.",
					"Microsoft.", "Interop.")))
		return ORIGIN_STANDARD;
	if (starts_with_any(start, LIST("org.apache.", "org.springframework.", "org.eclipse.",
					"org.hibernate.", "io.netty.", "io.grpc.", "com.google.",
					"com.fasterxml.")))
		return ORIGIN_PACKAGE;
	return ORIGIN_APP;
}

static enum frame_origin origin_of_generated(const char *name)
{
	/* Python's own perf maps have "py::name:/path/file.py". */
	if (text_starts_with(name, "py::"))
		return origin_of_source(strrchr(name, ':') + 1);
	if (starts_with_any(name, LIST("JS:", "LazyCompile:", "Function:", "Script:", "Eval:",
				       "InterpretedFunction:")))
		return origin_of_script(name);
	if (starts_with_any(
		    name, LIST("Builtin:", "BytecodeHandler:", "Stub:", "Handler:", "RegExp",
			       "Interpreter", "StubRoutines", "I2C/C2I", "itable stub",
			       "vtable stub", "call_stub", "stub<", "IL_STUB_", "(inlined", "[")) ||
	    text_ends_with(name, "Blob") || text_ends_with(name, "_Java"))
		return ORIGIN_RUNTIME;
	return origin_of_method(name);
}

/* An extension that was built beside the application is part of it. */
static bool is_own_extension(const char *path)
{
	const char *name = text_basename(path);

	return (strstr(name, ".so") || text_ends_with(name, ".node")) && !is_in_package(path) &&
	       !has_any(path, LIST("/lib/", "/lib64/")) && !text_starts_with(path, "/usr/share/") &&
	       !starts_with_any(name, LIST("libpython", "libnode", "libjvm", "libcoreclr", "libclr",
					   "libSystem.", "libhost", "libsmolder"));
}

static bool matches(const regex_t *app, const char *text)
{
	return *text && regexec(app, text, 0, NULL, 0) == 0;
}

/*
 * The JVM gives a file's package and name, and .NET where it was built. Neither says whose it is.
 */
static bool is_managed_source(const char *path)
{
	return text_ends_with(path, ".java") || text_ends_with(path, ".kt") ||
	       text_ends_with(path, ".scala") || text_ends_with(path, ".cs") ||
	       text_ends_with(path, ".fs");
}

static enum frame_origin guess(const struct frame *frame)
{
	if (frame->class == FRAME_INTERPRETED && is_managed_source(frame->source))
		return origin_of_method(frame->function);
	if (frame->class == FRAME_INTERPRETED)
		return *frame->source ? origin_of_source(frame->source) :
					origin_of_generated(frame->function);
	/* Other producers' names for unknown code look like markers too. */
	if (frame->class == FRAME_MARKER)
		return strpbrk(frame->function, " .+") ||
				       strcmp(frame->function, "[unknown]") == 0 ?
			       ORIGIN_RUNTIME :
			       ORIGIN_REMARK;
	return frame->class == FRAME_NATIVE && is_own_extension(frame->binary) ? ORIGIN_APP :
										 ORIGIN_RUNTIME;
}

enum frame_origin origin_of(const struct frame *frame, const regex_t *app)
{
	enum frame_origin origin = guess(frame);

	if (!app || origin == ORIGIN_REMARK)
		return origin;
	if (matches(app, frame->source) || matches(app, frame->binary) ||
	    (!*frame->source && matches(app, frame->function)))
		return ORIGIN_APP;
	return MIN(origin, ORIGIN_PACKAGE);
}

bool origin_is_common(const struct frame *frame)
{
	const char *name = frame->function + strspn(frame->function, "_");

	if (frame->class == FRAME_SYSTEM || frame->class == FRAME_KERNEL)
		return true;
	return text_ends_with(name, "alloc") || text_ends_with(name, "memalign") ||
	       starts_with_any(name, LIST("operator new", "swift_alloc", "swift_slowAlloc",
					  "runtime.mallocgc", "runtime.newobject", "mmap"));
}
