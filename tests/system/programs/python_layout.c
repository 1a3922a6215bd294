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

#define SAME(ours, theirs) expect(#ours, ours, theirs)
#define FIELD(ours, type, field) expect(#ours, layout->ours, offsetof(type, field))

#if PY_MINOR_VERSION >= 13
static void check_layout(void)
{
	const struct python_published *published = python_published_layout(PY_MINOR_VERSION);
	const struct python_layout *layout = &published->fields;

#define PUBLISHED(ours, field) FIELD(ours, _Py_DebugOffsets, field)
	PUBLISHED(runtime_interpreters, runtime_state.interpreters_head);
	PUBLISHED(interpreter_next, interpreter_state.next);
	PUBLISHED(interpreter_threads, interpreter_state.threads_head);
	PUBLISHED(interpreter_id, interpreter_state.id);
	PUBLISHED(thread_interpreter, thread_state.interp);
	PUBLISHED(thread_next, thread_state.next);
	PUBLISHED(thread_id, thread_state.thread_id);
	PUBLISHED(thread_frame, thread_state.current_frame);
	PUBLISHED(frame_previous, interpreter_frame.previous);
	PUBLISHED(frame_code, interpreter_frame.executable);
	PUBLISHED(frame_position, interpreter_frame.instr_ptr);
	PUBLISHED(frame_entry, interpreter_frame.owner);
	PUBLISHED(code_name, code_object.qualname);
	PUBLISHED(code_file, code_object.filename);
	PUBLISHED(code_lines, code_object.linetable);
	PUBLISHED(code_first_line, code_object.firstlineno);
	PUBLISHED(code_instructions, code_object.co_code_adaptive);
	PUBLISHED(str_ascii_data, unicode_object.asciiobject_size);
	SAME(published->object_type, offsetof(_Py_DebugOffsets, pyobject.ob_type));
	SAME(published->bytes_data, offsetof(_Py_DebugOffsets, bytes_object.ob_sval));
	SAME(published->str_state, offsetof(_Py_DebugOffsets, unicode_object.state));
	SAME(PYTHON_PUBLISHED_FREE_THREADED, offsetof(_Py_DebugOffsets, free_threaded));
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
	size_t state = *((unsigned char *)&str + PYTHON_STR_STATE);

	check_layout();
	SAME(PYTHON_OBJECT_TYPE, offsetof(PyObject, ob_type));
	SAME(PYTHON_LENGTH, offsetof(PyASCIIObject, length));
	SAME(PYTHON_LENGTH, offsetof(PyVarObject, ob_size));
	SAME(PYTHON_BYTES_DATA, offsetof(PyBytesObject, ob_sval));
	SAME(PYTHON_STR_WIDTH(state), 4);
	SAME(PYTHON_STR_COMPACT | PYTHON_STR_ASCII, state & ~0x1c);
	SAME(python_wide_data(PY_MINOR_VERSION, sizeof(str)), sizeof(PyCompactUnicodeObject));
	SAME(PYTHON_STR_HASH, offsetof(PyASCIIObject, hash));
#if PY_MINOR_VERSION == 11
	SAME(python_version_place(11).in_function, offsetof(PyFunctionObject, func_version));
	SAME(0, offsetof(_PyInterpreterFrame, f_func));
#elif PY_MINOR_VERSION >= 12
	SAME(python_version_place(PY_MINOR_VERSION).in_code, offsetof(PyCodeObject, co_version));
	SAME(PYTHON_FIRST_ENTRY_OWNER, FRAME_OWNED_BY_FRAME_OBJECT + 1);
#endif
	return faults != 0;
}
