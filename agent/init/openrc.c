#include <glob.h>
#include <string.h>

#include "agent/cow/incomplete.h"
#include "agent/init/system.h"
#include "agent/small_files.h"

#define RUN "/run/openrc"
#define LEVEL RUN "/softlevel"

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

	/* Set up for a container, it powers off without closing the disk, as a crash would. */
	buf_add_str(&script, "[ \"$RC_SVCNAME $2\" != 'killprocs start' ] || "
			     "trap '" INCOMPLETE_MARK_ALL "' EXIT\n");
	for (; *variables; variables++) {
		buf_add_str(&script, "export '");
		for (const char *at = *variables; *at; at++)
			buf_printf(&script, *at == '\'' ? "'\\%c'" : "%c", *at);
		buf_add_str(&script, "'\n");
	}
	buf_printf(&script, ". %s\n", openrc_find_runner());
	return replace_file(RUN "/openrc-run.sh", &script, 0755);
}

static bool starts_with_line(const char *path, const char *line)
{
	char text[32];

	read_start(path, text, sizeof(text));
	text[strcspn(text, "\n")] = '\0';
	return strcmp(text, line) == 0;
}

static bool openrc_runs(void)
{
	glob_t names;
	bool found = false;

	if (glob("/proc/[0-9]*/comm", GLOB_NOSORT, NULL, &names) != 0)
		return false;
	for (size_t i = 0; !found && i < names.gl_pathc; i++)
		found = starts_with_line(names.gl_pathv[i], "openrc");
	globfree(&names);
	return found;
}

/* The program openrc runs once for each level, and names the level before it starts on it. */
static bool is_up(int64_t deadline)
{
	(void)deadline;
	return access(LEVEL, F_OK) == 0 && !starts_with_line(LEVEL, "sysinit") &&
	       !starts_with_line(LEVEL, "boot") && !openrc_runs();
}

const struct init_kind init_openrc = { write_runner, write_runner, is_up };
