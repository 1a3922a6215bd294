/* Native methods for work.rb and stops.rb. */
#include <ruby.h>
#include <ruby/debug.h>
#include <ruby/thread.h>

#include "extension.h"

#define MAX_FRAMES 200

static const char *text_of(VALUE string)
{
	return NIL_P(string) ? "" : StringValueCStr(string);
}

static void print_stack(void)
{
	VALUE frames[MAX_FRAMES];
	int lines[MAX_FRAMES];

	if (rb_during_gc()) {
		dprintf(STDOUT_FILENO, "collecting\n");
		return;
	}
	for (int i = 0, count = rb_profile_frames(0, MAX_FRAMES, frames, lines); i < count; i++)
		dprintf(STDOUT_FILENO, "them\t%d\t%s\t%s\n", lines[i],
			text_of(rb_profile_frame_full_label(frames[i])),
			text_of(rb_profile_frame_path(frames[i])));
}

static void call_back(void *unused)
{
	rb_yield(Qnil);
}

static void *spin_without_lock(void *ms)
{
	native_spin((long)ms);
	return NULL;
}

static VALUE c_await_stops(VALUE self)
{
	await_stops();
	return Qnil;
}

static VALUE c_cpu_ms(VALUE self)
{
	return LONG2NUM(cpu_ms());
}

static VALUE c_name_thread(VALUE self, VALUE name)
{
	prctl(PR_SET_NAME, StringValueCStr(name));
	return Qnil;
}

static VALUE c_spin(VALUE self, VALUE ms)
{
	rb_thread_call_without_gvl(spin_without_lock, (void *)NUM2LONG(ms), NULL, NULL);
	return Qnil;
}

static VALUE c_call(VALUE self)
{
	native_call(call_back, NULL);
	return Qnil;
}

static VALUE c_allocate_and_sleep(VALUE self, VALUE ms)
{
	native_allocate_and_sleep(NUM2LONG(ms));
	return Qnil;
}

EXPORTED void Init_ruby_extension(void)
{
	rb_define_global_function("c_await_stops", c_await_stops, 0);
	rb_define_global_function("c_cpu_ms", c_cpu_ms, 0);
	rb_define_global_function("c_name_thread", c_name_thread, 1);
	rb_define_global_function("c_spin", c_spin, 1);
	rb_define_global_function("c_call", c_call, 0);
	rb_define_global_function("c_allocate_and_sleep", c_allocate_and_sleep, 1);
}
