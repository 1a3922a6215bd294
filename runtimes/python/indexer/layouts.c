#include "runtimes/python/indexer/layouts.h"

static const struct python_layout fixed[] = {
	[9 - PYTHON_FIRST_MINOR] = { .runtime_interpreters = 32,
				     .interpreter_threads = 8,
				     .thread_next = 8,
				     .thread_id = 176,
				     .thread_frame = 24,
				     .frame_previous = 24,
				     .frame_code = 32,
				     .frame_position = 104,
				     .code_name = 112,
				     .code_file = 104,
				     .code_lines = 120,
				     .code_first_line = 40,
				     .str_ascii_data = 48 },
	[10 - PYTHON_FIRST_MINOR] = { .runtime_interpreters = 32,
				      .interpreter_threads = 8,
				      .thread_next = 8,
				      .thread_id = 176,
				      .thread_frame = 24,
				      .thread_cframe = 48,
				      .cframe_previous = 8,
				      .frame_previous = 24,
				      .frame_code = 32,
				      .frame_position = 96,
				      .code_name = 112,
				      .code_file = 104,
				      .code_lines = 120,
				      .code_first_line = 40,
				      .str_ascii_data = 48 },
	[11 - PYTHON_FIRST_MINOR] = { .runtime_interpreters = 40,
				      .interpreter_threads = 16,
				      .thread_next = 8,
				      .thread_id = 152,
				      .thread_cframe = 56,
				      .cframe_frame = 8,
				      .cframe_previous = 16,
				      .frame_previous = 48,
				      .frame_code = 32,
				      .frame_position = 56,
				      .frame_entry = 68,
				      .code_name = 128,
				      .code_file = 112,
				      .code_lines = 136,
				      .code_first_line = 72,
				      .code_instructions = 184,
				      .str_ascii_data = 48 },
	[12 - PYTHON_FIRST_MINOR] = { .runtime_interpreters = 40,
				      .interpreter_threads = 72,
				      .thread_next = 8,
				      .thread_id = 136,
				      .thread_cframe = 56,
				      .cframe_previous = 8,
				      .frame_previous = 8,
				      .frame_position = 56,
				      .frame_entry = 70,
				      .code_name = 128,
				      .code_file = 112,
				      .code_lines = 136,
				      .code_first_line = 68,
				      .code_instructions = 192,
				      .str_ascii_data = 40 },
};

static const struct python_published published[] = {
	[13 - PYTHON_FIRST_PUBLISHING_MINOR] = { .fields = { .runtime_interpreters = 40,
							     .interpreter_next = 64,
							     .interpreter_threads = 72,
							     .interpreter_id = 56,
							     .thread_next = 168,
							     .thread_interpreter = 176,
							     .thread_id = 192,
							     .thread_frame = 184,
							     .frame_previous = 232,
							     .frame_code = 240,
							     .frame_position = 248,
							     .frame_entry = 264,
							     .code_name = 296,
							     .code_file = 280,
							     .code_lines = 304,
							     .code_first_line = 312,
							     .code_instructions = 344,
							     .str_ascii_data = 560 },
						 .object_type = 360,
						 .bytes_data = 528,
						 .str_state = 544 },
	[14 - PYTHON_FIRST_PUBLISHING_MINOR] = { .fields = { .runtime_interpreters = 40,
							     .interpreter_next = 64,
							     .interpreter_threads = 72,
							     .interpreter_id = 56,
							     .thread_next = 192,
							     .thread_interpreter = 200,
							     .thread_id = 216,
							     .thread_frame = 208,
							     .frame_previous = 256,
							     .frame_code = 264,
							     .frame_position = 272,
							     .frame_entry = 288,
							     .code_name = 336,
							     .code_file = 320,
							     .code_lines = 344,
							     .code_first_line = 352,
							     .code_instructions = 384,
							     .str_ascii_data = 640 },
						 .object_type = 408,
						 .bytes_data = 608,
						 .str_state = 624 },
};

static const struct python_version versions[] = {
	[11 - PYTHON_FIRST_MINOR] = { .in_function = 128 },
	[12 - PYTHON_FIRST_MINOR] = { .in_code = 92 },
	[13 - PYTHON_FIRST_MINOR] = { .in_code = 92 },
	[14 - PYTHON_FIRST_MINOR] = { .in_code = 92 },
};

struct python_version python_version_place(unsigned int minor)
{
	return minor - PYTHON_FIRST_MINOR < sizeof(versions) / sizeof(*versions) ?
		       versions[minor - PYTHON_FIRST_MINOR] :
		       (struct python_version){};
}

const struct python_layout *python_fixed_layout(unsigned int minor)
{
	return &fixed[minor - PYTHON_FIRST_MINOR];
}

const struct python_published *python_published_layout(unsigned int minor)
{
	return &published[(minor < PYTHON_LAST_MINOR ? minor : PYTHON_LAST_MINOR) -
			  PYTHON_FIRST_PUBLISHING_MINOR];
}
