/*
 * From a place in a method's machine code to the IL instruction that it came from. The compiler
 * lists such bounds for debuggers, for about each statement. Inlined code has its call's, or none.
 */
#pragma once

#include "objfile/index/index.h"
#include "process/read/target_reader.h"

/* Both return INDEX_NO_IL_OFFSET for code that belongs to no statement. */

/* @debug_info is from the code's header. */
uint32_t il_offset_in_jitted(struct target_reader *r, uint32_t release, uint64_t debug_info,
			     uint32_t code_offset);
/* @header is the ReadyToRun header of the image at @base, and @function a method's first. */
uint32_t il_offset_in_precompiled(struct target_reader *r, uint64_t base, uint64_t header,
				  uint32_t function, uint32_t code_offset);
