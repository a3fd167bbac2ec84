#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>

#include "agent/init/system.h"
#include "agent/small_files.h"
#include "util/clock.h"
#include "util/strlist.h"

#define RUN "/run/systemd"
#define SET_ENVIRONMENT_MS 60000

/* A mask in /run would lose to a unit in /etc, and make a package's install complain. */
static const char *const skipped_units[] = {
	/* It exits without Quicksand's token, and would be restarted every second. */
	"quicksand-guest-agent.service",

	/* These wait for a person at the console, or for a network that is up or never will be. */
	"systemd-firstboot.service",
	"systemd-networkd-wait-online.service",
	"NetworkManager-wait-online.service",
	"ifupdown-wait-online.service",

	/* The host sets the clock. */
	"systemd-timesyncd.service",

	/* It would delete the host's old files from a mount on /tmp or /var/tmp. */
	"systemd-tmpfiles-clean.timer",

	/* These would be overdue in every VM restored from a snapshot of the day before. */
	"apt-daily.timer",
	"apt-daily-upgrade.timer",
	"dnf-makecache.timer",
	"dpkg-db-backup.timer",
	"e2scrub_all.timer",
	"fstrim.timer",
	"man-db.timer",
	"motd-news.timer",
	"plocate-updatedb.timer",
};

static const char *const masked_files[] = {
	/* A getty hangs the console up, and the agent's last words go there. */
	RUN "/system/serial-getty@.service",

	/* The network card keeps the name eth0. */
	RUN "/network/99-default.link",
};

static bool write_text(const char *path, const char *text)
{
	return replace_file(path, &(struct buf){ .data = (char *)text, .len = strlen(text) }, 0644);
}

static bool write_variables(char *const *variables)
{
	AUTO(buf_release) struct buf text = { 0 };

	buf_add_str(&text, "[Manager]\n");
	for (; *variables; variables++) {
		buf_add_str(&text, "DefaultEnvironment=");
		for (const unsigned char *at = (unsigned char *)*variables; *at; at++) {
			if (*at == '%')
				buf_add_str(&text, "%%");
			else
				buf_printf(&text,
					   isalnum(*at) || strchr("=_-./:", *at) ? "%c" : "\\x%02x",
					   *at);
		}
		buf_add_str(&text, "\n");
	}
	return replace_file(RUN "/system.conf.d/esq.conf", &text, 0644);
}

static bool configure(char *const *variables)
{
	for (size_t i = 0; i < ARRAY_SIZE(skipped_units); i++) {
		AUTO(free) char *path = xasprintf(RUN "/system/%s.d/esq.conf", skipped_units[i]);

		if (!write_text(path, "[Unit]\nConditionPathExists=!/run/esq\n"))
			return false;
	}

	/* An empty file masks as a link to /dev/null does. */
	for (size_t i = 0; i < ARRAY_SIZE(masked_files); i++)
		if (!write_text(masked_files[i], ""))
			return false;
	return write_variables(variables);
}

/* True if it exited with 0 by the deadline. word gets the start of its output. */
static bool systemctl(const char *const *argv, int64_t deadline, char word[static 16])
{
	int ends[2], status;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return false;

	AUTO(close) int output = ends[0];
	pid_t pid = fork();

	if (pid == 0) {
		dup2(ends[1], STDOUT_FILENO);
		setenv("PATH", "/usr/bin:/bin", 1);
		alarm((unsigned)ms_until(deadline) / 1000 + 1);
		execvp(argv[0], (char *const *)argv);
		_exit(127);
	}
	close(ends[1]);
	if (pid < 0 || waitpid(pid, &status, 0) < 0)
		return false;

	ssize_t len = read(output, word, 15);

	word[MAX(len, 0)] = '\0';
	return status == 0;
}

static bool add_variables(char *const *variables)
{
	AUTO(strlist_release) struct strlist argv = { 0 };
	char word[16];

	strlist_add_all(&argv, STRINGS("systemctl", "set-environment", "--"));
	strlist_add_all(&argv, (const char *const *)variables);
	return systemctl(strlist_vector(&argv), now_ms() + SET_ENVIRONMENT_MS, word);
}

static bool is_up(int64_t deadline)
{
	char state[16] = "";

	if (access(RUN "/private", F_OK) < 0)
		return false;
	return systemctl(STRINGS("systemctl", "is-system-running", "--wait"), deadline, state) ||
	       strcmp(state, "degraded\n") == 0 || strcmp(state, "maintenance\n") == 0;
}

const struct init_kind init_systemd = { configure, add_variables, is_up };
