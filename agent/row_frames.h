/* The frames that a window's row is shown with, in order from the leaf, and how its stack ends. */
#pragma once

#include "capture/window.h"
#include "symbolizer/frame.h"

/* When a profile is short of memory, its lightest rows get less. */
enum row_detail {
	DETAIL_WHOLE,
	DETAIL_LEAF,
	DETAIL_NONE,
};

struct row_frames {
	struct typed_frame items[MAX_KERNEL_FRAMES + MAX_WOVEN_FRAMES + 4];
	size_t len;
	enum stack_end end;
};

/* With @is_of_heap, the allocator's own frames are left out. The frames borrow from @row. */
void row_frames_list(const struct window_row *row, enum row_detail detail, bool is_of_heap,
		     struct row_frames *out);
/* The value of a wait's label. */
const char *row_wait_reason(const struct trace_head *head);
