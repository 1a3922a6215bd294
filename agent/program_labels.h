/*
 * Turns the labels that a program gave a thread into a sample's. They never take the place of ours,
 * and only so many of them may make series on a server.
 */
#pragma once

#include "base/map.h"
#include "bpf/abi/labels.h"
#include "profile/labels.h"

/* The sets of labels that have been allowed to make series. All zeroes is a new one. */
struct series_budget {
	struct map granted, counts;
	uint64_t since_ns;
	uint64_t refused; /* labels kept off their series, counted for each stack of each window */
};

/* Fills the empty @out. @ours are the labels of the sample's series. */
void program_labels_make(const struct label_record *record, const struct labels *ours,
			 struct series_budget *budget, struct labels *out);
/* Starts afresh every hour, so that values which have gone out of use make room. */
void series_budget_renew(struct series_budget *budget, uint64_t now_ns);
void series_budget_fini(struct series_budget *budget);
