/*
 * Codex takes the address of an exec-server from a variable. Its own sandbox is turned off for
 * that, so each way in which it could ignore the variable is closed here.
 */
#include "cmd/coding_agents/agents.h"
#include "cmd/coding_agents/presets.h"
#include "cmd/options/config.h"
#include "util/child.h"
#include "util/files.h"
#include "util/text.h"

#define OLDEST_MINOR_VERSION 169
#define ENVIRONMENTS_FILE "environments.toml"

void codex_settings(struct strlist *lines, bool terminals)
{
	strlist_add(lines, "sandbox_mode=\"danger-full-access\"");
	strlist_add(lines, "features.shell_snapshot=false");
	strlist_printf(lines, "features.unified_exec_tty=%s", terminals ? "true" : "false");
}

char *codex_url(const char *url, bool terminals)
{
	return xasprintf("ws%s/codex%s", strchr(url, ':'), terminals ? "?pty=1" : "");
}

static bool check(const char *program, const struct args *args, struct err *err)
{
	AUTO(buf_release) struct buf output = { 0 };

	(void)args;
	if (!program)
		return true;
	if (!child_run(STRINGS(program, "--version"), NULL, &output, err))
		return false;

	char *version = strpbrk(buf_str(&output), "0123456789");
	unsigned long major = version ? strtoul(version, &version, 10) : 0;

	if (major ||
	    (version && *version == '.' && strtoul(version + 1, NULL, 10) >= OLDEST_MINOR_VERSION))
		return true;
	err_set(err, ERR_FAILED, "%s is older than 0.%d, and might run commands on the host",
		program, OLDEST_MINOR_VERSION);
	return err_hint(err, "update it: npm install -g %s", codex_agent.package);
}

static bool link_entry(const char *home, const char *mirror, const char *name, struct err *err)
{
	AUTO(free) char *original = path_join(home, name);
	AUTO(free) char *link = path_join(mirror, name);

	return symlink(original, link) == 0 || errno == EEXIST ||
	       err_sys(err, errno, "cannot create %s", link);
}

/* That file would override the variable, so Codex gets a home with links to everything else. */
static bool hide_environments(struct launch *launch, struct err *err)
{
	const char *chosen = getenv("CODEX_HOME");
	AUTO(free) char *home = path_absolute(chosen && *chosen ? chosen : "~/.codex", err);
	AUTO(free) char *file = home ? path_join(home, ENVIRONMENTS_FILE) : NULL;
	AUTO(strlist_release) struct strlist names = { 0 };

	if (!home || !path_exists(file))
		return home != NULL;

	AUTO(free) char *mirror = connect_dir("codex", home, err);

	if (!mirror || !list_dir(home, &names, err))
		return false;
	for (size_t i = 0; i < names.count; i++)
		if (!streq(names.items[i], ENVIRONMENTS_FILE) &&
		    !link_entry(home, mirror, names.items[i], err))
			return false;
	strlist_printf(&launch->env, "CODEX_HOME=%s", mirror);
	return true;
}

/* A subcommand's own -c options replace those before it, so ours must join the user's. */
static size_t place_for_settings(const struct strlist *argv)
{
	for (size_t i = 1; i < argv->count && !streq(argv->items[i], "--"); i++)
		if (skip_prefix(argv->items[i], "-c") || skip_prefix(argv->items[i], "--config"))
			return i;
	return 1;
}

static bool configure(struct launch *launch, const struct target *target, const struct args *args,
		      struct err *err)
{
	if (!(args = with_unapproved_config(args, err)))
		return false;

	bool terminals = args_flag(args, "codex-pty");
	AUTO(free) char *url = codex_url(json_string(json_get(target->status, "url")), terminals);
	AUTO(strlist_release) struct strlist settings = { 0 };
	size_t place = place_for_settings(&launch->argv);

	codex_settings(&settings, terminals);
	for (size_t i = 0; i < settings.count; i++)
		launch_insert(launch, place + 2 * i, STRINGS("-c", settings.items[i]));

	/* A background server that is running already has an environment of its own. */
	if (!strlist_contains(&launch->argv, "--no-daemon"))
		launch_insert(launch, 1, STRINGS("--no-daemon"));
	strlist_printf(&launch->env, "CODEX_EXEC_SERVER_URL=%s", url);
	return hide_environments(launch, err);
}

const struct coding_agent codex_agent = {
	.name = "codex",
	.package = CODEX_PACKAGE,
	.option = "codex-pty",
	.needs_port = true,
	.check = check,
	.configure = configure,
};
