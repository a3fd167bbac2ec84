#include <fcntl.h>
#include <string.h>

#include "agent/init/system.h"

#define RUN "/run/openrc"

const char *openrc_find_runner(void)
{
	static const char *const paths[] = { "/usr/libexec/rc/sh/openrc-run.sh",
					     "/usr/lib/rc/sh/openrc-run.sh",
					     "/lib/rc/sh/openrc-run.sh" };

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		if (access(paths[i], X_OK) == 0)
			return paths[i];
	return NULL;
}

/* OpenRC empties the environment and reads no settings from /run, but prefers a runner there. */
static bool write_runner(char *const *variables)
{
	AUTO(buf_release) struct buf script = { 0 };

	buf_add_str(&script, "#!/bin/sh\n[ \"$RC_SVCNAME\" != quicksand-guest-agent ] || exit 0\n");
	for (; *variables; variables++) {
		buf_add_str(&script, "export '");
		for (const char *at = *variables; *at; at++)
			buf_printf(&script, *at == '\'' ? "'\\%c'" : "%c", *at);
		buf_add_str(&script, "'\n");
	}
	buf_printf(&script, ". %s\n", openrc_find_runner());
	return init_write_file(RUN "/openrc-run.sh", &script, 0755);
}

static bool is_up(int64_t deadline)
{
	AUTO(close) int fd = open(RUN "/softlevel", O_RDONLY | O_CLOEXEC);
	char level[16] = "";

	(void)deadline;
	if (read(fd, level, sizeof(level) - 1) <= 0)
		return false;
	level[strcspn(level, "\n")] = '\0';
	return strcmp(level, "sysinit") != 0 && strcmp(level, "boot") != 0 &&
	       access(RUN "/rc.starting", F_OK) < 0 && access(RUN "/rc.stopping", F_OK) < 0;
}

const struct init_kind init_openrc = { write_runner, write_runner, is_up };
