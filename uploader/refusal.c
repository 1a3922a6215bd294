#include "uploader/refusal.h"

#include "base/alloc.h"

bool refusal_is_confirmed(struct upload_request *request, const struct pacing *pacing)
{
	bool is_confirmed =
		request->was_refused && request->accepted_at_start > request->accepted_at_refusal;

	request->was_refused = true;
	request->accepted_at_refusal = pacing->tally.accepted;
	return is_confirmed;
}

void refusal_hold(struct upload_request *request, const char *why)
{
	struct upload *upload = request->upload;

	if (!upload->nr_held)
		upload->most_refused_in_a_row = 0;
	if (!upload->nr_held || upload->accepted_at_refusal != request->accepted_at_refusal)
		upload->nr_refused_in_a_row = 0;
	upload->accepted_at_refusal = request->accepted_at_refusal;
	upload->nr_refused_in_a_row++;
	upload->most_refused_in_a_row =
		MAX(upload->most_refused_in_a_row, upload->nr_refused_in_a_row);
	upload->nr_held++;
	request->held_for = xstrdup(why);
}

void refusal_release(struct upload_request *request, struct error *why)
{
	error_format(why, -EPROTO, false, "%s", request->held_for);
	free(TAKE(request->held_for));
	request->upload->nr_held--;
}

/* It may have begun or ended partway through the window. */
bool refusal_is_blanket(const struct upload *upload)
{
	return !upload->nr_accepted || upload->most_refused_in_a_row >= PACING_OUTAGE_FAILURES;
}
