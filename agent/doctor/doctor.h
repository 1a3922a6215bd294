/* `smolder doctor`: what stands in the way of good profiles here, and what to do about it. */
#pragma once

#include "agent/doctor/findings.h"
#include "agent/recorder.h"

/* Prints the report, and returns whether nothing failed. It samples only itself, or --pid. */
bool doctor_run(const struct config *config);

/* Its parts. */

enum doctor_host {
	DOCTOR_HOST_UNFIT, /* a capture is not worth trying */
	DOCTOR_HOST_WITHOUT_BPF,
	DOCTOR_HOST_WITH_BPF,
};

enum doctor_host doctor_check_host(struct findings *findings, const struct config *config);
/* Runs a started recorder for a moment, stops it, and takes its profiles. */
void doctor_record(struct recorder *recorder, bool is_own, struct profile_set *set);
/* The anonymous memory of the processes in --pid. */
uint64_t doctor_anon_bytes(const struct config *config);
/* If that has grown since it was @earlier_bytes, profiles their heaps for a moment. */
MUST_CHECK int doctor_check_growth(struct findings *findings, const struct config *config,
				   uint64_t earlier_bytes, struct error *err);
/* @cpu is a short capture by @recorder, which has stopped. */
void doctor_check_process(struct findings *findings, const struct config *config, pid_t pid,
			  const struct profile *cpu, struct recorder *recorder);
