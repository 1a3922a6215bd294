/*
 * The commands that read profiles, and need neither privileges nor a daemon: report, diff, merge.
 */
#pragma once

/* @argv starts with the command's name. Returns the exit status. */
int offline_run(char **argv);
