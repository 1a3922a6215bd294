#!/usr/bin/env python3
"""Prints a release's row for runtimes/RUNTIME/indexer/layouts.c, from the release's own headers.

    derive_layout.py php $(php-config --includes)
    derive_layout.py perl $(perl -MExtUtils::Embed -e ccopts)
    derive_layout.py ruby $(pkg-config --cflags ruby) -I RUBY_SOURCE
    derive_layout.py python $(python3-config --includes)

What follows the runtime's name is given to the C compiler. Ruby does not install its private
headers, so it needs its source tree too. The compiler also checks what the walker takes to be the
same in every release.
"""
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

PRELUDE = r"""
#include <stddef.h>
#include <stdio.h>
#define SHOW(name, value) printf(" ." #name " = %zu,", (size_t)(value))
#define AT(name, type, field) SHOW(name, offsetof(type, field))
#define SAME(ours, theirs) _Static_assert((size_t)(ours) == (size_t)(theirs), #ours " has changed")
#define FIXED(ours, type, field) SAME(ours, offsetof(type, field))
"""

PHP = r"""
#include <php.h>
#include <zend_generators.h>
#include "runtimes/php/bpf/config.h"

FIXED(offsetof(struct php_frame, opline), zend_execute_data, opline);
FIXED(offsetof(struct php_frame, function), zend_execute_data, func);
FIXED(offsetof(struct php_frame, object), zend_execute_data, This.value);
FIXED(offsetof(struct php_frame, call_info), zend_execute_data, This.u1.type_info);
FIXED(offsetof(struct php_frame, previous), zend_execute_data, prev_execute_data);
FIXED(offsetof(struct php_string, hash), zend_string, h);
FIXED(offsetof(struct php_string, len), zend_string, len);
FIXED(sizeof(struct php_string), zend_string, val);
FIXED(PHP_FUNCTION_NAME, zend_op_array, function_name);
FIXED(PHP_FUNCTION_SCOPE, zend_op_array, scope);
FIXED(PHP_FUNCTION_ARG_INFO, zend_op_array, arg_info);
FIXED(offsetof(zend_op_array, filename) + 8, zend_op_array, line_start);
FIXED(offsetof(zend_op_array, filename) + 12, zend_op_array, line_end);
FIXED(PHP_CLASS_NAME, zend_class_entry, name);
FIXED(PHP_OP_LINE, zend_op, lineno);
SAME(PHP_OP_SIZE, sizeof(zend_op));
SAME(PHP_CALL_TOP, ZEND_CALL_TOP);
SAME(PHP_CALL_GENERATOR, ZEND_CALL_GENERATOR);
SAME(1, sizeof(zend_generator) < PHP_MAX_GENERATOR);
SAME(PHP_TYPE_INTERNAL, ZEND_INTERNAL_FUNCTION);
SAME(PHP_TYPE_USER, ZEND_USER_FUNCTION);
SAME(PHP_TYPE_EVAL, ZEND_EVAL_CODE);
SAME(PHP_TYPE_STRING, IS_STRING);

static void show(void)
{
    SHOW(release, PHP_VERSION_ID / 100);
    AT(globals_frame, zend_executor_globals, current_execute_data);
    AT(globals_bailout, zend_executor_globals, bailout);
    AT(function_nr_ops, zend_op_array, last);
    AT(function_ops, zend_op_array, opcodes);
    AT(function_file, zend_op_array, filename);
    AT(generator_frame, zend_generator, execute_data);
    AT(generator_inner, zend_generator, node.parent);
}
"""

PERL = r"""
#include <EXTERN.h>
#include <perl.h>
#include "runtimes/perl/bpf/config.h"

FIXED(offsetof(struct perl_value, body), SV, sv_any);
FIXED(offsetof(struct perl_value, flags), SV, sv_flags);
FIXED(offsetof(struct perl_value, array), SV, sv_u);
FIXED(offsetof(struct perl_code, name), XPVCV, xcv_gv_u);
FIXED(offsetof(struct perl_code, stash), XPVCV, xcv_stash);
FIXED(offsetof(struct perl_code, flags), XPVCV, xcv_flags);
FIXED(offsetof(struct perl_code, depth), XPVCV, xcv_depth);
FIXED(offsetof(struct perl_glob, name), XPVGV, xiv_u);
FIXED(offsetof(struct perl_glob, stash), XPVGV, xnv_u);
FIXED(PERL_HASH_MAX, XPVHV, xhv_max);
FIXED(PERL_AUX_NAME, struct xpvhv_aux, xhv_name_u);
FIXED(PERL_AUX_NR_NAMES, struct xpvhv_aux, xhv_name_count);
FIXED(PERL_KEY_LEN, HEK, hek_len);
FIXED(PERL_KEY_TEXT, HEK, hek_key);
FIXED(PERL_COP_LINE, COP, cop_line);
FIXED(offsetof(struct perl_level, contexts), PERL_SI, si_cxstack);
FIXED(offsetof(struct perl_level, previous), PERL_SI, si_prev);
FIXED(offsetof(struct perl_level, top), PERL_SI, si_cxix);
FIXED(offsetof(PERL_CONTEXT, blk_sub.retop), PERL_CONTEXT, blk_eval.retop);
FIXED(offsetof(PERL_CONTEXT, blk_sub.cv) + 8, PERL_CONTEXT, blk_sub.olddepth);
SAME(PERL_TYPE_GLOB, SVt_PVGV);
SAME(PERL_TYPE_HASH, SVt_PVHV);
SAME(PERL_TYPE_CODE, SVt_PVCV);
SAME(PERL_HASH_HAS_AUX, SVf_OOK);
SAME(PERL_CODE_NAMED, CVf_NAMED);
SAME(PERL_CODE_LEXICAL, CVf_LEXICAL);
SAME(PERL_KEY_UTF8, HVhek_UTF8);
SAME(PERL_CONTEXT_TYPE_MASK, CXTYPEMASK);
SAME(PERL_CONTEXT_SORT, CXt_NULL);
SAME(PERL_CONTEXT_SUB, CXt_SUB);
SAME(PERL_CONTEXT_EVAL, CXt_EVAL);
SAME(PERL_SUB_FAKE, CXp_SUB_RE_FAKE);
SAME(PERL_EVAL_BLOCK & CXp_TRYBLOCK, CXp_TRYBLOCK);
#ifdef USE_ITHREADS
FIXED(PERL_COP_FILE, COP, cop_file);
#else
FIXED(PERL_COP_FILE, COP, cop_filegv);
#endif

static void show(void)
{
    SHOW(release, PERL_VERSION);
#ifdef MULTIPLICITY
    AT(interpreter_cop, PerlInterpreter, Icurcop);
    AT(interpreter_level, PerlInterpreter, Icurstackinfo);
    AT(interpreter_jump, PerlInterpreter, Itop_env);
#endif
#if PERL_VERSION >= 32
    FIXED(offsetof(struct perl_level, top_call), PERL_SI, si_cxsubix);
#endif
    SHOW(context_size, sizeof(PERL_CONTEXT));
    AT(context_cop, PERL_CONTEXT, blk_oldcop);
    AT(context_return, PERL_CONTEXT, blk_sub.retop);
    AT(context_code, PERL_CONTEXT, blk_sub.cv);
#if PERL_VERSION >= 36
    AT(hash_aux, struct xpvhv_with_aux, xhv_aux);
#endif
}
"""

RUBY = r"""
#include "internal.h"
#include "vm_core.h"
#include "iseq.h"
#include "internal/class.h"
#include "internal/imemo.h"
#include <ruby/version.h>
#include "runtimes/ruby/bpf/config.h"

#define RELEASE (RUBY_API_VERSION_MAJOR * 100 + RUBY_API_VERSION_MINOR)
#define BODY struct rb_iseq_constant_body

FIXED(offsetof(struct ruby_context, stack), rb_execution_context_t, vm_stack);
FIXED(offsetof(struct ruby_context, stack_words), rb_execution_context_t, vm_stack_size);
FIXED(offsetof(struct ruby_context, frame), rb_execution_context_t, cfp);
FIXED(offsetof(struct ruby_context, thread), rb_execution_context_t, thread_ptr);
FIXED(RUBY_THREAD_RACTOR, rb_thread_t, ractor);
FIXED(RUBY_THREAD_VM, rb_thread_t, vm);
FIXED(offsetof(struct ruby_frame, pc), rb_control_frame_t, pc);
FIXED(offsetof(struct ruby_frame, iseq), rb_control_frame_t, iseq);
FIXED(offsetof(struct ruby_frame, env), rb_control_frame_t, ep);
FIXED(offsetof(struct ruby_method, class), rb_callable_method_entry_t, defined_class);
FIXED(offsetof(struct ruby_method, definition), rb_callable_method_entry_t, def);
FIXED(offsetof(struct ruby_definition, iseq), rb_method_definition_t, body.iseq.iseqptr);
FIXED(offsetof(struct ruby_definition, name_id), rb_method_definition_t, original_id);
FIXED(offsetof(struct ruby_definition, serial), rb_method_definition_t, method_serial);
FIXED(RUBY_ISEQ_BODY, rb_iseq_t, body);
FIXED(RUBY_BODY_NR_WORDS, BODY, iseq_size);
FIXED(RUBY_BODY_WORDS, BODY, iseq_encoded);
FIXED(RUBY_BODY_PATH, BODY, location.pathobj);
FIXED(RUBY_BODY_LABEL, BODY, location.label);
FIXED(offsetof(BODY, insns_info) + offsetof(struct ruby_lines, count), BODY, insns_info.size);
FIXED(offsetof(BODY, insns_info) + offsetof(struct ruby_lines, ranks), BODY,
      insns_info.succ_index_table);
SAME(RUBY_LINE_ENTRY_SIZE, sizeof(struct iseq_insn_info_entry));
SAME(RUBY_FRAME_KIND_MASK, VM_FRAME_MAGIC_MASK);
SAME(RUBY_FRAME_TOP, VM_FRAME_MAGIC_TOP);
SAME(RUBY_FRAME_C_METHOD, VM_FRAME_MAGIC_CFUNC);
SAME(RUBY_FRAME_C_BLOCK, VM_FRAME_MAGIC_IFUNC);
SAME(RUBY_FRAME_DUMMY, VM_FRAME_MAGIC_DUMMY);
SAME(RUBY_FRAME_FINISH, VM_FRAME_FLAG_FINISH);
SAME(RUBY_ENV_LOCAL, VM_ENV_FLAG_LOCAL);
SAME(RUBY_KIND_CLASS, RUBY_T_CLASS);
SAME(RUBY_KIND_MODULE, RUBY_T_MODULE);
SAME(RUBY_KIND_STRING, RUBY_T_STRING);
SAME(RUBY_KIND_ARRAY, RUBY_T_ARRAY);
SAME(RUBY_KIND_INCLUDED, RUBY_T_ICLASS);
SAME(RUBY_MEMO_VARIABLES, imemo_svar << RUBY_FL_USHIFT | RUBY_T_IMEMO);
SAME(RUBY_MEMO_METHOD, imemo_ment << RUBY_FL_USHIFT | RUBY_T_IMEMO);
SAME(RUBY_MEMO_ISEQ, imemo_iseq << RUBY_FL_USHIFT | RUBY_T_IMEMO);
SAME(RUBY_EMBED_FLAG, RSTRING_NOEMBED);
SAME(RUBY_EMBED_FLAG, RARRAY_EMBED_FLAG);
SAME(RUBY_DEFINED_IN_RUBY, VM_METHOD_TYPE_ISEQ);

static void show(void)
{
    SHOW(release, RELEASE);
    SHOW(frame_size, sizeof(rb_control_frame_t));
    AT(body_lines, BODY, insns_info);
    AT(body_method, BODY, local_iseq);
    AT(string_text, struct RString, as.embed.ary);
    SHOW(singleton_flag, RUBY_FL_SINGLETON);
#if RELEASE >= 303
    AT(class_path, struct RClass_and_rb_classext_t, classext.classpath);
    AT(class_attached, struct RClass_and_rb_classext_t,
       classext.as.singleton_class.attached_object);
#elif RELEASE == 302
    FIXED(RUBY_32_CLASS_VARIABLES - sizeof(struct RClass), rb_classext_t, iv_ptr);
    FIXED(offsetof(struct ruby_shape, name_id), rb_shape_t, edge_name);
    FIXED(offsetof(struct ruby_shape, nr_variables), rb_shape_t, next_iv_index);
    FIXED(offsetof(struct ruby_shape, parent), rb_shape_t, parent_id);
    SAME(sizeof(struct ruby_shape), sizeof(rb_shape_t));
#else
    FIXED(RUBY_31_CLASS_EXTENSION, struct RClass, ptr);
    FIXED(RUBY_31_EXTENSION_VARIABLES, rb_classext_t, iv_tbl);
    FIXED(RUBY_31_TABLE_ENTRIES, st_table, entries);
    FIXED(RUBY_31_TABLE_END, st_table, entries_bound);
#endif
}
"""

PYTHON = r"""
#define Py_BUILD_CORE 1
#include <Python.h>
#include <internal/pycore_runtime.h>

#define PUBLISHED(name, field) AT(name, _Py_DebugOffsets, field)

static void show(void)
{
    printf(" .fields = {");
    PUBLISHED(runtime_interpreters, runtime_state.interpreters_head);
    PUBLISHED(interpreter_next, interpreter_state.next);
    PUBLISHED(interpreter_threads, interpreter_state.threads_head);
    PUBLISHED(interpreter_id, interpreter_state.id);
    PUBLISHED(thread_next, thread_state.next);
    PUBLISHED(thread_interpreter, thread_state.interp);
    PUBLISHED(thread_id, thread_state.thread_id);
    PUBLISHED(thread_frame, thread_state.current_frame);
#if PY_MINOR_VERSION >= 15
    PUBLISHED(thread_base_frame, thread_state.base_frame);
#endif
    PUBLISHED(frame_previous, interpreter_frame.previous);
    PUBLISHED(frame_code, interpreter_frame.executable);
    PUBLISHED(frame_position, interpreter_frame.instr_ptr);
    PUBLISHED(frame_entry, interpreter_frame.owner);
#if PY_MINOR_VERSION >= 14
    PUBLISHED(frame_copy, interpreter_frame.tlbc_index);
    PUBLISHED(code_copies, code_object.co_tlbc);
#endif
    PUBLISHED(code_name, code_object.qualname);
    PUBLISHED(code_file, code_object.filename);
    PUBLISHED(code_lines, code_object.linetable);
    PUBLISHED(code_first_line, code_object.firstlineno);
    PUBLISHED(code_instructions, code_object.co_code_adaptive);
    PUBLISHED(str_ascii_data, unicode_object.asciiobject_size);
    printf(" },");
    PUBLISHED(object_type, pyobject.ob_type);
    PUBLISHED(bytes_data, bytes_object.ob_sval);
    PUBLISHED(str_state, unicode_object.state);
}
"""

PROBES = {"php": PHP, "perl": PERL, "ruby": RUBY, "python": PYTHON}
MAIN = 'int main(void) { printf("{"); show(); puts(" },"); return 0; }\n'


def main(runtime: str, flags: list[str]) -> int:
    with tempfile.TemporaryDirectory() as directory:
        probe = Path(directory) / "probe"
        compiler = subprocess.run(
            [os.environ.get("CC", "cc"), "-w", "-O1", "-D_GNU_SOURCE", "-x", "c", "-", "-o", probe,
             *flags, f"-I{ROOT}"], input=PRELUDE + PROBES[runtime] + MAIN, text=True, check=False)
        return compiler.returncode or subprocess.run([probe], check=False).returncode


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in PROBES:
        sys.exit(__doc__)
    sys.exit(main(sys.argv[1], sys.argv[2:]))
