#include "cmd/coding_agents/guest_setup.h"

#include <time.h>

#include "serve/client/streams.h"
#include "util/child.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/guest/run.h"

#define SCRIPT_TIMEOUT_MS 120000
#define MAX_FILE (16 * MIB)

static const char git_keys[] = "^(user\\.(name|email)|init\\.defaultbranch|pull\\.rebase|"
			       "push\\.default|core\\.(autocrlf|eol))$";

/* $1 is the host's time, which the guest loses while the host sleeps. The input is its zone. */
static const char set_time[] =
	"[ $(($1 - $(date +%s))) -lt 5 ] || date -s @$1 >/dev/null\n"
	"cat >/etc/localtime.new\n"
	"[ ! -s /etc/localtime.new ] || mv /etc/localtime.new /etc/localtime\n"
	"rm -f /etc/localtime.new\n";

/* Git prefers ~/.gitconfig, and writes there if it exists. So the user's own settings last. */
static const char set_git_config[] = "mkdir -p .config/git\n"
				     "cat >.config/git/config\n"
				     ": >>.gitconfig\n";

/* A login made in the guest is never replaced. $2 marks one that is only a placeholder. */
static const char add_login[] = "umask 077\n"
				"[ ! -e $1 ] || grep -q $2 $1 || exit 0\n"
				"case $1 in */*) mkdir -p ${1%/*} ;; esac\n"
				"cat >$1\n";

struct guest_script {
	const char *action, *user, *text;
	const char *const *args;
	const struct buf *input;
	struct buf *output;
};

/* It starts in the user's home. */
static bool run_script(const struct client *client, const struct guest_script *script,
		       struct err *err)
{
	AUTO(strlist_release) struct strlist argv = { 0 };
	const struct buf input = script->input ? *script->input : (struct buf){ 0 };

	strlist_add_all(&argv, STRINGS("/bin/sh", "-ec", script->text, "sh"));
	strlist_add_all(&argv, script->args);

	const struct process_spec spec = {
		.argv = strlist_vector(&argv),
		.cwd = "~",
		.user = script->user,
		.pipe_stdin = input.len > 0,
		.timeout_ms = SCRIPT_TIMEOUT_MS,
		.max_output = MIB,
	};

	return task_run(client_spawn(client, &spec, err), input.data, input.len, script->output,
			err) ||
	       err_wrap(err, "cannot %s", script->action);
}

static bool add_user(const struct client *client, const char *user, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();

	if (streq(user, "root"))
		return true;
	json_add_string(body, "name", user);

	AUTO(cJSON_Delete) cJSON *reply =
		client_request(client, "POST", "/esq/v1/users", body, err);

	return reply || err->kind == ERR_CONFLICT;
}

char *choose_user(const struct client *client, const char *named, struct err *err)
{
	if (named)
		return add_user(client, named, err) ? xstrdup(named) : NULL;

	AUTO(cJSON_Delete) cJSON *health = client_request(client, "GET", "/health", NULL, err);
	const char *of_image = json_string(json_get(health, "defaultUser"));

	return health ? xstrdup(of_image ? of_image : "root") : NULL;
}

bool set_up_user(const struct client *client, const char *user, uint64_t *uid, struct err *err)
{
	AUTO(buf_release) struct buf id = { 0 };
	const struct guest_script script = { "find the user's id", user, "printf %s $(id -u)",
					     .output = &id };

	return add_user(client, user, err) && run_script(client, &script, err) &&
	       (parse_uint(buf_str(&id), 0, INT32_MAX, uid) ||
		err_set(err, ERR_FAILED, "the guest gave no id for the user '%s'", user));
}

static bool set_up_time(const struct client *client, struct err *err)
{
	const char *name = getenv("TZ");
	AUTO(free) char *path = name && *name
					? path_join("/usr/share/zoneinfo", name + (*name == ':'))
					: xstrdup("/etc/localtime");
	AUTO(free) char *now = xasprintf("%jd", (intmax_t)time(NULL));
	AUTO(buf_release) struct buf zone = { 0 };

	if (!read_file(path, MIB, &zone, &(struct err){ 0 }) ||
	    !skip_prefix(buf_str(&zone), "TZif"))
		buf_truncate(&zone, 0);
	return run_script(
		client,
		&(struct guest_script){ "set the time", "root", set_time, STRINGS(now), &zone },
		err);
}

/* entry is SECTION.KEY, a newline and the value. */
static void add_git_entry(struct buf *config, const char *entry)
{
	const char *key = strchr(entry, '.'), *value = strchr(entry, '\n');

	if (!key || !value || value < key || !value[1] || strchr(value + 1, '\n'))
		return;
	buf_printf(config, "[%.*s]\n\t%.*s = \"", (int)(key - entry), entry, (int)(value - key - 1),
		   key + 1);
	while (*++value)
		buf_printf(config, "%s%c", strchr("\"\\", *value) ? "\\" : "", *value);
	buf_add_str(config, "\"\n");
}

/* A host with no git, or with none of these keys, has nothing to pass on. */
static bool set_up_git(const struct client *client, const struct sandbox_settings *settings,
		       const char *project, struct err *err)
{
	AUTO(buf_release) struct buf config = { 0 };
	AUTO(buf_release) struct buf entries = { 0 };

	/* Mounted files may belong to another of the guest's users. */
	buf_add_str(&config, "# esq rewrites this file. Yours is ~/.gitconfig.\n"
			     "[safe]\n\tdirectory = *\n");
	if (settings->git_config)
		child_run(
			STRINGS("git", "-C", project, "config", "--null", "--get-regexp", git_keys),
			NULL, &entries, &(struct err){ 0 });
	for (size_t at = 0; at < entries.len; at += strlen(entries.data + at) + 1)
		add_git_entry(&config, entries.data + at);
	return run_script(client,
			  &(struct guest_script){ "write git's settings", settings->user,
						  set_git_config, NULL, &config },
			  err);
}

static bool put_login(const struct client *client, const char *user, const char *file,
		      const struct buf *content, struct err *err)
{
	const struct guest_script script = { "write the agent's login", user, add_login,
					     STRINGS(file, openai_key.placeholder), content };

	return run_script(client, &script, err);
}

/* The rest of that file is the history of the host's projects, and their MCP servers. */
static bool cut_to_account(struct buf *content)
{
	AUTO(cJSON_Delete) cJSON *all =
		json_parse(buf_str(content), content->len, &(struct err){ 0 });
	AUTO(cJSON_Delete) cJSON *account = cJSON_CreateObject();

	for (const char *const *key =
		     STRINGS("oauthAccount", "userID", "anonymousId", "hasCompletedOnboarding",
			     "firstStartTime", "claudeCodeFirstTokenDate");
	     *key; key++)
		if (json_get(all, *key))
			json_add(account, *key, cJSON_Duplicate(json_get(all, *key), true));
	buf_truncate(content, 0);
	json_print_indented(content, account);
	return all;
}

static bool read_login(const char *file, struct buf *content)
{
	struct err ignored;
	AUTO(free) char *home = path_absolute("~", &ignored);
	AUTO(free) char *path = home ? path_join(home, file) : NULL;

	if (path && read_file(path, MAX_FILE, content, &ignored))
		return !streq(file, CLAUDE_SETTINGS) || cut_to_account(content);
	return streq(file, CLAUDE_LOGIN) && streq(os_name, "macos") &&
	       child_run(STRINGS("security", "find-generic-password", "-w", "-s",
				 "Claude Code-credentials"),
			 NULL, content, &ignored);
}

static bool copy_logins(const struct client *client, const struct sandbox_settings *settings,
			struct err *err)
{
	bool found = false;

	for (size_t i = 0; settings->preset && settings->preset->login_files[i]; i++) {
		AUTO(buf_release) struct buf content = { 0 };
		const char *file = settings->preset->login_files[i];

		if (!read_login(file, &content))
			continue;
		found = true;
		if (!put_login(client, settings->user, file, &content, err))
			return false;
	}
	if (!found)
		report_warning("this machine has no login to copy for %s",
			       settings->preset ? settings->preset->name
						: "a sandbox with no agent");
	return true;
}

bool set_up_guest(const struct client *client, const struct sandbox_settings *settings,
		  const struct args *args, struct err *err)
{
	const char *project = args_value(args, "project-path");
	struct err failure;

	/* A guest with a full disk still needs its shell. */
	if (!set_up_time(client, &failure) ||
	    !set_up_git(client, settings, project ? project : ".", &failure))
		report_warning("%s", failure.message);
	return !settings->copy_credentials || copy_logins(client, settings, err);
}

bool set_up_codex_login(const struct client *client, const char *user, struct err *err)
{
	AUTO(buf_release) struct buf login = { 0 };

	buf_printf(&login, "{\"auth_mode\": \"apikey\", \"%s\": \"%s\"}\n", openai_key.variable,
		   openai_key.placeholder);
	return put_login(client, user, CODEX_LOGIN, &login, err);
}
