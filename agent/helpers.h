/* The helper processes that this program can be executed as; see base/helper.h. */
#pragma once

/* Call it first in main(). In a helper, it never returns. */
void helpers_run_if_asked(char **argv);
