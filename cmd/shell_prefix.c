#include "cmd/shell_prefix.h"

#include "cmd/cli/command.h"
#include "cmd/cli/relay.h"
#include "cmd/coding_agents/claude_tools.h"
#include "serve/api/exec_request.h"
#include "serve/client/exec.h"
#include "serve/client/path_map.h"
#include "serve/client/streams.h"
#include "serve/mcp/mcp.h"
#include "util/files.h"
#include "util/text.h"

#define DEFAULT_URL "http://127.0.0.1:8686"
#define DEFAULT_TIMEOUT_MS 120000

static const struct process_ops *plain_ops;
static enum guest_signal interruption;

/* V86_ is the older spelling. */
static const char *setting(const char *suffix)
{
	AUTO(free) char *name = xasprintf("EXTERNAL_SANDBOX_%s", suffix);
	AUTO(free) char *old_name = xasprintf("V86_%s", suffix);

	return getenv(name) ? getenv(name) : getenv(old_name);
}

static bool read_limit(const char *suffix, uint64_t max, uint64_t *limit, struct err *err)
{
	const char *text = setting(suffix);

	return !text || parse_uint(text, 1, max, limit) ||
	       err_set(err, ERR_INVALID, "EXTERNAL_SANDBOX_%s must be a number from 1 to %llu",
		       suffix, (unsigned long long)max);
}

static struct client *open_client(struct err *err)
{
	const char *url = setting("API_URL") ? setting("API_URL") : DEFAULT_URL;
	const char *socket = skip_prefix(url, UNIX_SCHEME);
	AUTO(free) char *dir = socket && socket[0] == '/' ? path_parent(socket) : NULL;
	struct client *client = dir ? client_new(dir) : client_for_url(url, err);

	if (!client)
		err_wrap(err, "cannot use " API_URL_VARIABLE);
	return client;
}

/* On its own socket esq needs no limits, and Claude Code has its own for each command. */
static bool read_spec(struct process_spec *spec, const struct client *client,
		      const struct args *args, struct err *err)
{
	const char *forward = setting("FORWARD_STDIN");
	uint64_t timeout_ms = client->dir ? 0 : DEFAULT_TIMEOUT_MS;

	*spec = (struct process_spec){
		.cwd = setting("CWD"),
		.pipe_stdin = !args_flag(args, "no-stdin") && !(forward && streq(forward, "0")),
	};
	relay_fit_spec(spec);
	if (spec->cwd && spec->cwd[0] != '/')
		return err_set(err, ERR_INVALID, "EXTERNAL_SANDBOX_CWD must be an absolute path");
	if (!read_limit("TIMEOUT_MS", EXEC_MAX_TIMEOUT_MS, &timeout_ms, err))
		return false;
	spec->timeout_ms = (int64_t)timeout_ms;
	return read_limit("MAX_OUTPUT_BYTES", EXEC_MAX_OUTPUT, &spec->max_output, err);
}

static char *guest_cwd(const cJSON *mounts, struct err *err)
{
	AUTO(free) char *here = getcwd(NULL, 0);
	char *mapped = here ? guest_path_for(mounts, here) : NULL;

	if (!here) {
		err_sys(err, errno, "cannot find the current directory");
	} else if (!mapped) {
		err_set(err, ERR_NOT_FOUND, "%s is not shared with the sandbox", here);
		err_hint(err, "mount it, or name a guest directory in EXTERNAL_SANDBOX_CWD");
	}
	return mapped;
}

/* Hooks find their scripts by this. No other variable is passed, since they hold Claude's keys. */
static void add_project_dir(struct strlist *env, const cJSON *mounts)
{
	const char *project = getenv("CLAUDE_PROJECT_DIR");
	AUTO(free) char *mapped = project ? guest_path_for(mounts, project) : NULL;

	if (mapped)
		strlist_printf(env, "CLAUDE_PROJECT_DIR=%s", mapped);
}

static void kill_instead(struct process *process, enum guest_signal signal)
{
	interruption = signal;
	plain_ops->signal(process, GUEST_SIGKILL);
}

/* Any signal cancels the command, and then decides the status. */
static int relay_cancelling(struct process *process, const struct process_spec *spec,
			    struct err *err)
{
	static struct process_ops ops;

	if (process) {
		plain_ops = process->ops;
		ops = *plain_ops;
		ops.signal = kill_instead;
		process->ops = &ops;
	}

	int status = relay_run(process, spec, err);

	return interruption ? 128 + (int)interruption : status;
}

static int run_in_guest(const struct client *client, const char *command, struct process_spec spec,
			const cJSON *facts, struct err *err)
{
	const cJSON *mounts = json_get(facts, "mounts");
	const char *shell = json_string(json_get(facts, "shell"));
	const char *const *argv = STRINGS(shell ? shell : "/bin/bash", "-c", command);
	AUTO(free) char *cwd = spec.cwd ? xstrdup(spec.cwd) : guest_cwd(mounts, err);
	AUTO(strlist_release) struct strlist env = { 0 };

	if (!cwd)
		return -1;
	add_project_dir(&env, mounts);
	spec.argv = argv;
	spec.cwd = cwd;
	spec.env = strlist_vector(&env);
	return relay_cancelling(client->dir ? client_spawn(client, &spec, err)
					    : client_exec(client, command, &spec, err),
				&spec, err);
}

static int shell_prefix_run(const struct args *args, struct err *err)
{
	AUTO(client_free) struct client *client = open_client(err);
	struct process_spec spec;

	if (!client || !read_spec(&spec, client, args, err))
		return -1;
	if (client->dir && streq(args_operand(args, 0), SHELL_PREFIX_HOOK_WORD))
		return claude_answer_hook(client);
	if (client->dir && has_suffix(args_operand(args, 0), SHELL_PREFIX_MCP_WORD)) {
		mcp_serve(client, STDIN_FILENO, STDOUT_FILENO);
		return 0;
	}

	AUTO(cJSON_Delete) cJSON *facts =
		client_request(client, "GET", client->dir ? "/health" : "/mounts", NULL, err);

	if (!facts)
		return status_of(err_hint(err, "start Claude Code with `esq connect claude`, or "
					       "set " API_URL_VARIABLE " to the server's url"));
	return run_in_guest(client, args_operand(args, 0), spec, facts, err);
}

const struct command cmd_shell_prefix = {
	.name = "shell-prefix",
	.operands = "COMMAND",
	.min_operands = 1,
	.max_operands = 1,
	.passes_status = true,
	.summary = "Run one of Claude Code's shell commands in a sandbox",
	.description =
		"Runs COMMAND in the guest's view of the current directory, on the server that\n"
		"EXTERNAL_SANDBOX_API_URL names. A link to esq called " SHELL_PREFIX_NAME " does\n"
		"the same, for CLAUDE_CODE_SHELL_PREFIX. `esq connect claude` sets all this up.",
	.options =
		(const struct opt[]){
			{ "no-stdin", 0, NULL, "Leave stdin unread" },
			{ 0 },
		},
	.run = shell_prefix_run,
};
