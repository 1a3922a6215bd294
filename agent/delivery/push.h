/* `smolder push`: sends a range of the store, or files, to the server. It changes no store. */
#pragma once

/* @argv starts with the command's name. Returns the exit status. */
int push_run(char **argv);
