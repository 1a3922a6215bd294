#include "agent/signals.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

int signals_open(const struct config *config, struct error *err)
{
	sigset_t set;
	struct sigaction hangup;

	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	/* Blocking a signal would undo nohup, which matters only where it would end the run. */
	if (!config->oneshot ||
	    (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN))
		sigaddset(&set, SIGHUP);
	if (config->command)
		sigaddset(&set, SIGCHLD);
	sigprocmask(SIG_BLOCK, &set, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	/* Suspended, we could not free a target's new children of its breakpoints. */
	if (config_wants(config, PROFILE_MEMORY) && !config->command)
		signal(SIGTSTP, SIG_IGN);

	int fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);

	return fd < 0 ? error_set(err, -errno, "create a signalfd") : fd;
}

struct signal_seen signals_read(int fd)
{
	struct signalfd_siginfo info;

	if (read(fd, &info, sizeof(info)) != sizeof(info))
		return (struct signal_seen){};
	return (struct signal_seen){ (int)info.ssi_signo, info.ssi_code == SI_KERNEL };
}
