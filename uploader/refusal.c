#include "uploader/refusal.h"

#include "base/alloc.h"

bool refusal_is_confirmed(struct job_request *request, const struct pacing *pacing)
{
	bool is_confirmed =
		request->was_refused && request->accepted_at_start > request->accepted_at_refusal;

	request->was_refused = true;
	request->accepted_at_refusal = pacing->tally.accepted;
	return is_confirmed;
}

void refusal_hold(struct job_request *request, const char *why)
{
	struct job *job = request->job;

	if (!job->nr_held)
		job->most_refused_in_a_row = 0;
	if (!job->nr_held || job->accepted_at_refusal != request->accepted_at_refusal)
		job->nr_refused_in_a_row = 0;
	job->accepted_at_refusal = request->accepted_at_refusal;
	job->nr_refused_in_a_row++;
	job->most_refused_in_a_row = MAX(job->most_refused_in_a_row, job->nr_refused_in_a_row);
	job->nr_held++;
	request->held_for = xstrdup(why);
}

void refusal_release(struct job_request *request, struct error *why)
{
	error_format(why, -EPROTO, false, "%s", request->held_for);
	free(TAKE(request->held_for));
	request->job->nr_held--;
}

/* It may have begun or ended partway through the window. */
bool refusal_is_blanket(const struct job *job)
{
	return !job->nr_accepted || job->most_refused_in_a_row >= PACING_OUTAGE_FAILURES;
}
