#include "cmd/coding_agents/attach.h"

#include "cmd/cli/relay.h"
#include "cmd/coding_agents/guest_setup.h"
#include "cmd/lifecycle/named.h"
#include "cmd/network/ports.h"
#include "cmd/options/rules.h"
#include "cmd/options/variables.h"
#include "sandbox/presence.h"
#include "sandbox/spec_file.h"
#include "sandbox/visit.h"
#include "serve/client/streams.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"

#define SET_PATH "PATH=$HOME/.local/bin:$PATH:/usr/local/sbin:/usr/sbin:/sbin\n"

static const char shell_script[] = SET_PATH "exec \"$(command -v bash || echo sh)\" \"$@\"\n";

/* $0 is the agent. */
static const char agent_script[] =
	SET_PATH "! command -v $0 >/dev/null || exec $0 \"$@\"\n"
		 "echo \"esq: this sandbox has no $0\" >&2\n"
		 "echo \"hint: \\`esq recreate --agent $0\\` installs it, on a new disk\" >&2\n"
		 "exit 127\n";

struct attachment {
	const struct client *client;
	const struct args *typed, *args;
	struct sandbox_settings settings;
	struct sandbox_spec spec;
	const struct preset *installed; /* NULL if the sandbox was made with no agent */
	struct strlist env, argv;
	char *user; /* what the settings name once the guest is set up */
	int64_t started; /* the owner's process id, if this command started it; else 0 */
};

static void attachment_release(struct attachment *attachment)
{
	spec_release(&attachment->spec);
	strlist_release(&attachment->env);
	strlist_release(&attachment->argv);
	free(attachment->user);
}
#define auto_attachment_release attachment_release

static bool read_settings(struct attachment *attachment, enum program program, struct err *err)
{
	const struct client *client = attachment->client;
	struct sandbox_settings *settings = &attachment->settings;

	if ((client->name && !spec_read(&attachment->spec, client->dir, err)) ||
	    !sandbox_settings_from_args(settings, attachment->args, &attachment->spec, err))
		return false;

	const char *agent = attachment->spec.attach.coding_agent;

	if (agent && !(attachment->installed = preset_find(agent, err)))
		return false;
	if (!settings->preset)
		settings->preset = attachment->installed;
	if (!settings->user)
		settings->user = attachment->spec.attach.user;
	if (settings->preset || program == PROGRAM_SHELL)
		return true;
	err_set(err, ERR_USAGE, "'%s' was made with no agent", client->name);
	return err_hint(err, "open a shell with `esq shell`, or give --agent to `esq recreate`");
}

/* The proxy gets the key, and the guest a placeholder. With no proxy, only --env passes one. */
static bool lend_key(struct attachment *attachment, const struct api_key *key, struct err *err)
{
	const char *given = strlist_get_env(&attachment->env, key->variable);
	const char *secret = given ? given : getenv(key->variable);
	const char *url = getenv(key->url_variable);
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();
	AUTO(free) char *placeholder = xasprintf("%s=%s", key->variable, key->placeholder);
	AUTO(free) char *field = xasprintf("%s%s", key->prefix, key->placeholder);

	if (!secret || !*secret)
		return true;
	json_add_string(body, "name", key->variable);
	json_add_string(body, "url", url && *url ? url : key->url);
	json_add_string(body, "header", key->header);
	json_add_string(body, "prefix", key->prefix);
	json_add_string(body, "placeholder", field);
	json_add_string(body, "secret", secret);

	AUTO(cJSON_Delete) cJSON *reply =
		client_request(attachment->client, "POST", "/esq/v1/network/keys", body, err);

	if (reply) {
		strlist_put_env(&attachment->env, placeholder);
		return !url || !*url ||
		       add_variables(&attachment->env, STRINGS(key->url_variable), err);
	}

	if (err->code == ERR_FORBIDDEN) {
		strlist_put_env(&attachment->env, placeholder);
		report_warning("%s, so %s is of no use there", err->message, key->variable);
		return true;
	}

	/* The user's own policy has a credential there, and gives its own placeholder. */
	if (err->kind == ERR_CONFLICT) {
		AUTO(free) char *passed = xasprintf("%s=%s", key->variable, secret);

		strlist_remove_text(&attachment->env, passed);
		return true;
	}
	return err->kind == ERR_NOT_FOUND || err_wrap(err, "cannot pass %s for %s", key->variable,
						      url && *url ? key->url_variable : key->url);
}

/* Keys follow the agent that the user made the sandbox for, whatever the config says by now. */
static bool gather_env(struct attachment *attachment, bool tty, struct err *err)
{
	if (tty)
		add_terminal_type(&attachment->env);
	if ((tty && !add_variables(&attachment->env, STRINGS("COLORTERM"), err)) ||
	    !add_variables(&attachment->env, attachment->settings.env, err))
		return false;
	for (size_t i = 0; attachment->installed && attachment->installed->keys[i]; i++)
		if (!lend_key(attachment, attachment->installed->keys[i], err))
			return false;
	return true;
}

/* Codex takes its key and its address from settings, not from the usual variables. */
static bool prepare_codex(struct attachment *attachment, enum program program, struct err *err)
{
	const char *key = strlist_get_env(&attachment->env, openai_key.variable);
	const char *url = strlist_get_env(&attachment->env, openai_key.url_variable);

	if (url && program == PROGRAM_AGENT) {
		strlist_add(&attachment->argv, "-c");
		strlist_printf(&attachment->argv, "openai_base_url=%s", url);
	}
	if (key && streq(key, openai_key.placeholder))
		return set_up_codex_login(attachment->client, attachment->settings.user, err);
	if (key)
		strlist_printf(&attachment->env, "CODEX_API_KEY=%s", key);
	return true;
}

static bool choose_command(struct attachment *attachment, enum program program, struct err *err)
{
	const struct preset *preset = attachment->settings.preset;
	const char *launch = attachment->spec.attach.launch;
	AUTO(free) char *launch_script = launch ? xasprintf(SET_PATH "%s \"$@\"", launch) : NULL;

	strlist_add_all(&attachment->argv, STRINGS("/bin/sh", "-c"));
	if (program == PROGRAM_SHELL)
		strlist_add_all(&attachment->argv, STRINGS(shell_script, "sh"));
	else
		strlist_add_all(&attachment->argv,
				STRINGS(launch ? launch_script : agent_script, preset->name));
	if (preset && streq(preset->name, "codex") && !prepare_codex(attachment, program, err))
		return false;
	strlist_add_all(&attachment->argv, attachment->args->rest);
	return true;
}

/* The project if the guest has it, else the first mount; NULL for the image's or the home. */
static char *choose_cwd(const cJSON *health, const struct args *args)
{
	const char *given = args_value(args, "project-path");
	AUTO(free) char *project = given ? realpath(given, NULL) : NULL;
	const cJSON *mounts = json_get(health, "mounts"), *mount;

	cJSON_ArrayForEach(mount, mounts)
		if (project && path_is_within(project, json_string(json_get(mount, "guestPath"))))
			return take_ptr(&project);
	if (given)
		report_warning("the sandbox does not have %s at its own path, so this starts "
			       "elsewhere",
			       given);
	return cJSON_GetArraySize(mounts) ? json_dup_string(json_get(health, "defaultCwd")) : NULL;
}

/* An agent gets it by default, and a shell if it asks. */
static void offer_auth_port(const struct attachment *attachment, enum program program)
{
	const struct sandbox_settings *settings = &attachment->settings;
	const struct args *typed = attachment->typed;
	bool asked = args_flag(typed, "auth-port") || args_flag(typed, "auth-host-port") ||
		     args_flag(typed, "auth-guest-port");
	struct err busy = { 0 };

	if (!settings->auth_host_port)
		warn_of_options(typed, "auth-host-port auth-guest-port", "give --auth-port too");
	if (!settings->auth_host_port || !(asked || program == PROGRAM_AGENT))
		return;

	AUTO(cJSON_Delete) cJSON *reply =
		open_auth_port(attachment->client, settings->auth_host_port,
			       settings->auth_guest_port, false, &busy);

	if (!reply)
		report_warning("a browser cannot finish a sign-in: %s%s%s", busy.message,
			       *busy.hint ? "; " : "", busy.hint);
}

static bool prepare_guest(struct attachment *attachment, struct err *err)
{
	struct sandbox_settings *settings = &attachment->settings;

	settings->user = attachment->user = choose_user(attachment->client, settings->user, err);
	return settings->user && set_up_guest(attachment->client, settings, attachment->args, err);
}

static int run_program(struct attachment *attachment, enum program program, struct err *err)
{
	const struct client *client = attachment->client;
	bool tty = args_flag(attachment->typed, "tty") ||
		   (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO));
	AUTO(cJSON_Delete) cJSON *health = client_request(client, "GET", "/health", NULL, err);

	if (!health || !prepare_guest(attachment, err) || !gather_env(attachment, tty, err) ||
	    !choose_command(attachment, program, err))
		return -1;
	offer_auth_port(attachment, program);

	const char *workdir = args_flag(attachment->args, "workdir")
				      ? args_value(attachment->args, "workdir")
				      : attachment->spec.defaults.cwd;
	AUTO(free) char *cwd = workdir ? xstrdup(workdir) : choose_cwd(health, attachment->args);
	struct process_spec spec = {
		.argv = strlist_vector(&attachment->argv),
		.env = strlist_vector(&attachment->env),
		.cwd = cwd,
		.user = attachment->settings.user,
		.pipe_stdin = true,
		.tty = tty,
	};

	if (!cwd && program == PROGRAM_AGENT)
		report_note("no folder is shared with the agent; --project-path . shares this one");
	relay_fit_spec(&spec);
	return relay_run(client_spawn(client, &spec, err), &spec, err);
}

static bool arrive(struct attachment *attachment, bool is_new, struct err *err)
{
	if (!visit_begin(attachment->client, is_new, &attachment->started, err))
		return false;
	if (!attachment->settings.stop_on_exit)
		presence_mark(attachment->client->dir, MARK_KEPT);
	return true;
}

static void depart(const struct attachment *attachment)
{
	const struct client *client = attachment->client;
	struct err failure;

	if (!attachment->settings.stop_on_exit || args_flag(attachment->typed, "rm") ||
	    !owner_is_alive(client->dir))
		return;
	if (!attachment->started) {
		if (args_flag(attachment->typed, "stop-on-exit"))
			report_note("the sandbox stays running, since this command did not start "
				    "it; `esq stop` ends it");
		return;
	}

	const char *reason = visit_reason_to_stay(client, attachment->started);

	if (isatty(STDERR_FILENO) && reason)
		report_note("'%s' stays running, since %s; `esq stop %s` ends it", client->name,
			    reason, client->name);
	else if (isatty(STDERR_FILENO))
		report_note("stopping '%s'; --keep-running would leave it up", client->name);
	if (!reason && !client_stop(client, false, &failure))
		report_warning("%s", failure.message);
}

bool set_up_unattached(const struct client *client, const struct creation *creation,
		       struct err *err)
{
	AUTO(attachment_release) struct attachment attachment = { client, creation->typed,
								  creation->args };

	if (!read_settings(&attachment, PROGRAM_SHELL, err) ||
	    !add_variables(&attachment.env, creation->settings.env, err))
		return false;
	for (const char *const *text = creation->settings.env; attachment.installed && *text;
	     text++) {
		const struct api_key *key = preset_key(attachment.installed, *text);

		if (key && !lend_key(&attachment, key, err))
			return false;
	}
	return !(creation->settings.user || creation->settings.copy_credentials ||
		 args_flag(creation->typed, "git-config")) ||
	       prepare_guest(&attachment, err);
}

int attach(struct client *client, enum program program, const struct creation *creation,
	   struct err *err)
{
	AUTO(attachment_release) struct attachment attachment = { client, creation->typed,
								  creation->args };

	if (!read_settings(&attachment, program, err) || !client_join(client, err) ||
	    !arrive(&attachment, creation->is_made, err))
		return -1;

	int status = run_program(&attachment, program, err);

	depart(&attachment);
	return status;
}
