/* Compares our tables of offsets with the headers of the CPython that it is built against. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <stddef.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#include "runtimes/python/indexer/layouts.h"

static int faults;

static void expect(const char *what, size_t ours, size_t theirs)
{
	if (ours != theirs)
		printf("%s is %zu, not %zu\n", what, theirs, ours);
	faults += ours != theirs;
}

#ifdef Py_GIL_DISABLED
#define HEAD PYTHON_FREE_THREADED_HEAD
#else
#define HEAD 0
#endif
#define SAME(ours, theirs) expect(#ours, ours, theirs)
#define FIELD(ours, type, field) expect(#ours, layout->ours, offsetof(type, field))

#if PY_MINOR_VERSION >= 13
/* The rest of what it publishes is for runtimes/derive_layout.py. */
static void check_layout(void)
{
	SAME(PYTHON_PUBLISHED_FREE_THREADED, offsetof(_Py_DebugOffsets, free_threaded));
#if defined(Py_GIL_DISABLED) && PY_MINOR_VERSION >= 14
	SAME(PYTHON_COPIES_DATA, offsetof(_PyCodeArray, entries));
#endif
}
#else
static void check_layout(void)
{
	const struct python_layout *layout = python_fixed_layout(PY_MINOR_VERSION);

	FIELD(runtime_interpreters, _PyRuntimeState, interpreters.head);
	FIELD(interpreter_next, PyInterpreterState, next);
	FIELD(thread_next, PyThreadState, next);
	FIELD(thread_id, PyThreadState, thread_id);
	FIELD(code_file, PyCodeObject, co_filename);
	FIELD(code_first_line, PyCodeObject, co_firstlineno);
	SAME(layout->str_ascii_data, sizeof(PyASCIIObject));
#if PY_MINOR_VERSION <= 10
	FIELD(interpreter_threads, PyInterpreterState, tstate_head);
	FIELD(thread_frame, PyThreadState, frame);
	FIELD(frame_previous, PyFrameObject, f_back);
	FIELD(frame_code, PyFrameObject, f_code);
	FIELD(frame_position, PyFrameObject, f_lasti);
	FIELD(code_name, PyCodeObject, co_name);
#else
	FIELD(interpreter_threads, PyInterpreterState, threads.head);
	FIELD(cframe_frame, _PyCFrame, current_frame);
	FIELD(cframe_previous, _PyCFrame, previous);
	FIELD(frame_previous, _PyInterpreterFrame, previous);
	FIELD(frame_code, _PyInterpreterFrame, f_code);
	FIELD(frame_position, _PyInterpreterFrame, prev_instr);
	FIELD(code_name, PyCodeObject, co_qualname);
	FIELD(code_instructions, PyCodeObject, co_code_adaptive);
#endif
#if PY_MINOR_VERSION == 9
	FIELD(code_lines, PyCodeObject, co_lnotab);
#else
	FIELD(code_lines, PyCodeObject, co_linetable);
	FIELD(thread_cframe, PyThreadState, cframe);
#endif
#if PY_MINOR_VERSION == 10
	FIELD(cframe_previous, CFrame, previous);
#elif PY_MINOR_VERSION == 11
	FIELD(frame_entry, _PyInterpreterFrame, is_entry);
#elif PY_MINOR_VERSION == 12
	FIELD(frame_entry, _PyInterpreterFrame, owner);
#endif
}
#endif

int main(void)
{
	PyASCIIObject str = { .state = { .kind = 4, .compact = 1, .ascii = 1 } };
	size_t state = *(unsigned short *)((char *)&str + HEAD + PYTHON_STR_STATE) >>
		       python_state_shift(PY_MINOR_VERSION, HEAD);

	check_layout();
	SAME(HEAD + PYTHON_OBJECT_TYPE, offsetof(PyObject, ob_type));
	SAME(HEAD + PYTHON_LENGTH, offsetof(PyASCIIObject, length));
	SAME(HEAD + PYTHON_LENGTH, offsetof(PyVarObject, ob_size));
	SAME(HEAD + PYTHON_BYTES_DATA, offsetof(PyBytesObject, ob_sval));
	SAME(PYTHON_STR_WIDTH(state), 4);
	SAME(PYTHON_STR_COMPACT | PYTHON_STR_ASCII, state & ~0x1c);
	SAME(python_wide_data(PY_MINOR_VERSION, sizeof(str)), sizeof(PyCompactUnicodeObject));
	SAME(HEAD + PYTHON_STR_HASH, offsetof(PyASCIIObject, hash));
#if PY_MINOR_VERSION == 11
	SAME(python_version_place(11).in_function, offsetof(PyFunctionObject, func_version));
	SAME(0, offsetof(_PyInterpreterFrame, f_func));
#elif PY_MINOR_VERSION >= 12
	SAME(HEAD + python_version_place(PY_MINOR_VERSION).in_code,
	     offsetof(PyCodeObject, co_version));
	SAME(PYTHON_FIRST_ENTRY_OWNER, FRAME_OWNED_BY_FRAME_OBJECT + 1);
#endif
	return faults != 0;
}
