#pragma once

/*
 * Cuts from a function's name what differs between builds of the same code: offsets, addresses, and
 * the suffixes that compilers add. It is never left longer.
 */
void stable_name(char *name);
