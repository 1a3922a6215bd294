/* Native subs for work.pl and stops.pl. */
#include <EXTERN.h>
#include <perl.h>
/* After those. */
#include <XSUB.h>

#include "extension.h"

/* The current statement; then each sub, and the place that called it. */
static void print_stack(void)
{
	const PERL_CONTEXT *context;

	dprintf(STDOUT_FILENO, "them\t%d\t\t%s\n", CopLINE(PL_curcop), CopFILE(PL_curcop) ?: "");
	for (int i = 0; (context = caller_cx(i, NULL)); i++)
		if (CxTYPE(context) == CXt_SUB || !CxTRYBLOCK(context))
			dprintf(STDOUT_FILENO, "them\t%d\t%s\t%s\n", CopLINE(context->blk_oldcop),
				CxTYPE(context) == CXt_SUB ?
					SvPVutf8_nolen(cv_name(context->blk_sub.cv, NULL, 0)) :
					"(eval)",
				CopFILE(context->blk_oldcop));
}

static void call_back(void *code)
{
	dSP;

	PUSHMARK(SP);
	call_sv(code, G_VOID | G_DISCARD | G_NOARGS);
}

static XSPROTO(c_await_stops)
{
	dXSARGS;

	await_stops();
	XSRETURN_EMPTY;
}

static XSPROTO(c_cpu_ms)
{
	dXSARGS;

	XSRETURN_IV(cpu_ms());
}

static XSPROTO(c_name_thread)
{
	dXSARGS;

	prctl(PR_SET_NAME, SvPV_nolen(ST(0)));
	XSRETURN_EMPTY;
}

static XSPROTO(c_spin)
{
	dXSARGS;

	native_spin(SvIV(ST(0)));
	XSRETURN_EMPTY;
}

static XSPROTO(c_call)
{
	dXSARGS;

	native_call(call_back, ST(0));
	XSRETURN_EMPTY;
}

static XSPROTO(c_allocate_and_sleep)
{
	dXSARGS;

	native_allocate_and_sleep(SvIV(ST(0)));
	XSRETURN_EMPTY;
}

EXPORTED XSPROTO(boot)
{
	dXSARGS;

	newXS("main::c_await_stops", c_await_stops, __FILE__);
	newXS("main::c_cpu_ms", c_cpu_ms, __FILE__);
	newXS("main::c_name_thread", c_name_thread, __FILE__);
	newXS("main::c_spin", c_spin, __FILE__);
	newXS("main::c_call", c_call, __FILE__);
	newXS("main::c_allocate_and_sleep", c_allocate_and_sleep, __FILE__);
	XSRETURN_EMPTY;
}
