/* Native functions for work.php and stops.php. */
#include <php.h>
#include <pthread.h>
#include <zend_builtin_functions.h>

#include "extension.h"

static const char *text_at(zval *frame, const char *key)
{
	zval *value = zend_hash_str_find(Z_ARRVAL_P(frame), key, strlen(key));

	return value ? Z_STRVAL_P(value) : "";
}

/* Each function, and the place that called it. */
static void print_stack(void)
{
	zval stack, *frame;

	zend_fetch_debug_backtrace(&stack, 0, DEBUG_BACKTRACE_IGNORE_ARGS, 0);
	ZEND_HASH_FOREACH_VAL(Z_ARRVAL(stack), frame)
	{
		zval *line = zend_hash_str_find(Z_ARRVAL_P(frame), "line", strlen("line"));
		const char *class = text_at(frame, "class");

		dprintf(STDOUT_FILENO, "them\t%ld\t%s%s%s\t%s\n", line ? Z_LVAL_P(line) : 0, class,
			*class ? "::" : "", text_at(frame, "function"), text_at(frame, "file"));
	}
	ZEND_HASH_FOREACH_END();
}

static void call_back(void *function)
{
	zval result;

	call_user_function(NULL, NULL, function, &result, 0, NULL);
}

static void *spin_aside(void *ms)
{
	prctl(PR_SET_NAME, "aside");
	native_spin((long)ms);
	return NULL;
}

#define ARGUMENT ZEND_CALL_ARG(execute_data, 1)

static PHP_FUNCTION(c_await_stops)
{
	await_stops();
}

static PHP_FUNCTION(c_cpu_ms)
{
	RETURN_LONG(cpu_ms());
}

static PHP_FUNCTION(c_name_thread)
{
	prctl(PR_SET_NAME, Z_STRVAL_P(ARGUMENT));
}

static PHP_FUNCTION(c_spin)
{
	native_spin(Z_LVAL_P(ARGUMENT));
}

static PHP_FUNCTION(c_spin_aside)
{
	pthread_t thread;

	pthread_create(&thread, NULL, spin_aside, (void *)Z_LVAL_P(ARGUMENT));
	pthread_join(thread, NULL);
}

static PHP_FUNCTION(c_call)
{
	native_call(call_back, ARGUMENT);
}

static PHP_FUNCTION(c_allocate_and_sleep)
{
	native_allocate_and_sleep(Z_LVAL_P(ARGUMENT));
}

ZEND_BEGIN_ARG_INFO(any, 0)
ZEND_END_ARG_INFO()

/* clang-format off */
static const zend_function_entry functions[] = {
	PHP_FE(c_await_stops, any)
	PHP_FE(c_cpu_ms, any)
	PHP_FE(c_name_thread, any)
	PHP_FE(c_spin, any)
	PHP_FE(c_spin_aside, any)
	PHP_FE(c_call, any)
	PHP_FE(c_allocate_and_sleep, any)
	PHP_FE_END
};
/* clang-format on */

static zend_module_entry test_module_entry = {
	STANDARD_MODULE_HEADER,	   "test", functions, NULL, NULL, NULL, NULL, NULL, "1",
	STANDARD_MODULE_PROPERTIES
};

ZEND_GET_MODULE(test)
