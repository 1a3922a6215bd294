/* What `smolder report` can show. Each adds its tables to @sheet. */
#pragma once

#include "report/sheet.h"

void view_top(struct sheet *sheet, struct measure measure, bool by_total);
void view_tree(struct sheet *sheet, struct measure measure);
/* @name is a function's, or a part of just one's. @source_dirs is as for struct sources. */
MUST_CHECK int view_function(struct sheet *sheet, struct measure measure, const char *name,
			     const char *source_dirs, struct error *err);
/* The same without its lines, so that no source file is read. */
MUST_CHECK int view_callers(struct sheet *sheet, struct measure measure, const char *name,
			    struct error *err);
MUST_CHECK int view_label(struct sheet *sheet, struct measure measure, const char *key,
			  struct error *err);
/* @dataset has slots, and @measure is a snapshot. */
MUST_CHECK int view_growth(struct sheet *sheet, const struct dataset *dataset,
			   struct measure measure, struct error *err);
/* @dataset has slots. The sheet's limit is the most steps. */
MUST_CHECK int view_timeline(struct sheet *sheet, const struct dataset *dataset,
			     struct measure measure, struct error *err);
