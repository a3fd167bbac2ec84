#include "agent/init/system.h"

#include <signal.h>
#include <string.h>

#include "util/strlist.h"

/* SIGRTMIN + 4 as glibc counts; our own libc starts one higher. */
#define SYSTEMD_POWER_OFF 38
#define BUSYBOX_POWER_OFF SIGUSR2

/* The kernel sends this for Ctrl-Alt-Del, so every init knows it. A reboot ends the VM too. */
#define ANY_INIT_REBOOT SIGINT

static bool is_program(const char *path, const char *name)
{
	AUTO(free) char *real = realpath(path, NULL);

	return real && strcmp(strrchr(real, '/') + 1, name) == 0;
}

struct init_system init_system_find(void)
{
	static const struct init_kind unknown;
	static const char *const paths[] = { "/sbin/init", "/usr/sbin/init", "/lib/systemd/systemd",
					     "/usr/lib/systemd/systemd", "/sbin/openrc-init" };

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		const char *path = paths[i];

		if (access(path, X_OK) < 0)
			continue;
		if (is_program(path, "systemd"))
			return (struct init_system){ path, &init_systemd, SYSTEMD_POWER_OFF };
		return (struct init_system){ path, openrc_find_runner() ? &init_openrc : &unknown,
					     is_program(path, "busybox") ? BUSYBOX_POWER_OFF
									 : ANY_INIT_REBOOT };
	}
	return (struct init_system){ NULL, &unknown, ANY_INIT_REBOOT };
}
