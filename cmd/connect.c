#include <signal.h>
#include <stdio.h>

#include "cmd/cli/output.h"
#include "cmd/coding_agents/connection.h"
#include "cmd/options/vm.h"
#include "util/child.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "util/text.h"

static volatile sig_atomic_t agent_pid;

static const struct coding_agent *const agents[] = { &claude_agent, &codex_agent, &pi_agent };

static const struct coding_agent *find_agent(const char *name, struct err *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(agents); i++)
		if (streq(agents[i]->name, name))
			return agents[i];
	err_set(err, ERR_USAGE, "there is no agent called '%s'", name);
	err_hint(err, "choose claude, codex or pi; others can use `esq mcp`");
	return NULL;
}

static bool check_agent(const struct coding_agent *agent, const struct args *args, bool will_run,
			struct err *err)
{
	AUTO(free) char *program = will_run ? path_find_program(agent->name) : NULL;

	for (size_t i = 0; i < ARRAY_SIZE(agents); i++) {
		if (agents[i] == agent || !agents[i]->option || !args_flag(args, agents[i]->option))
			continue;
		err_set(err, ERR_USAGE, "--%s is for %s, and has no effect on %s",
			agents[i]->option, agents[i]->name, agent->name);
		return err_hint(err, "leave it out, or put it after `--` if it is the agent's own");
	}
	if (will_run && !program) {
		err_set(err, ERR_NOT_FOUND, "cannot find %s on PATH", agent->name);
		return err_hint(err, "install it: npm install -g %s", agent->package);
	}
	return !agent->check || agent->check(program, args, err);
}

/* The terminal sends its signals to the agent as well. */
static void pass_signal(int number, siginfo_t *info, void *context)
{
	int saved = errno;

	(void)context;
	if (agent_pid > 0 && (info->si_pid || number == SIGHUP))
		kill(agent_pid, number);
	errno = saved;
}

static int run_agent(const struct launch *launch, struct err *err)
{
	static const int signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	static const int fds[] = { STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO };
	const struct sigaction action = { .sa_sigaction = pass_signal,
					  .sa_flags = SA_SIGINFO | SA_RESTART };
	AUTO(strlist_release) struct strlist env = { 0 };
	sigset_t held;

	strlist_add_all(&env, (const char *const *)environ);
	for (size_t i = 0; i < launch->env.count; i++)
		strlist_put_env(&env, launch->env.items[i]);
	sigemptyset(&held);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaddset(&held, signals[i]);
	sigprocmask(SIG_BLOCK, &held, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaction(signals[i], &action, NULL);
	agent_pid = child_start(&(struct child_spec){ NULL, strlist_vector(&launch->argv),
						      strlist_vector(&env), fds, ARRAY_SIZE(fds) },
				err);
	sigprocmask(SIG_UNBLOCK, &held, NULL);

	int status = agent_pid < 0 ? -1 : child_wait(agent_pid);

	agent_pid = 0;
	return status;
}

static void print_as_json(const struct launch *launch)
{
	AUTO(cJSON_Delete) cJSON *object = cJSON_CreateObject();
	cJSON *env = json_add_object(object, "env");

	for (size_t i = 0; i < launch->env.count; i++) {
		const char *assignment = launch->env.items[i];
		AUTO(free) char *name = xstrndup(assignment, strcspn(assignment, "="));

		json_add_string(env, name, assignment + strlen(name) + 1);
	}
	json_add_strings(object, "argv", strlist_vector(&launch->argv));
	print_json(object);
}

static void print_as_shell(const struct launch *launch)
{
	AUTO(buf_release) struct buf text = { 0 };

	for (size_t i = 0; i < launch->env.count; i++) {
		buf_add_str(&text, "export ");
		text_add_shell_quoted(&text, launch->env.items[i]);
		buf_add_byte(&text, '\n');
	}
	for (size_t i = 0; i < launch->argv.count; i++) {
		text_add_shell_quoted(&text, launch->argv.items[i]);
		buf_add_byte(&text, i + 1 < launch->argv.count ? ' ' : '\n');
	}
	fputs(buf_str(&text), stdout);
}

static bool plan_launch(struct launch *launch, const struct coding_agent *agent,
			const struct agent_connection *connection, const struct args *args,
			struct err *err)
{
	const struct target target = { connection->project, connection->status, connection->health,
				       connection->client };

	strlist_add(&launch->argv, agent->name);
	strlist_add_all(&launch->argv, args->rest);
	return agent->configure(launch, &target, args, err);
}

static int connect_run(const struct args *args, struct err *err)
{
	const struct coding_agent *agent = find_agent(args_operand(args, 0), err);
	bool print = args_flag(args, "print") || args_flag(args, "json");
	bool keep = print || args_flag(args, "keep");

	if (!agent || !check_agent(agent, args, !print, err))
		return -1;

	AUTO(agent_connection_close) struct agent_connection *connection =
		agent_connection_open(agent, args, keep, err);
	AUTO(launch_release) struct launch launch = { 0 };

	if (!connection || !plan_launch(&launch, agent, connection, args, err))
		return -1;
	if (!print)
		return run_agent(&launch, err);
	(args_flag(args, "json") ? print_as_json : print_as_shell)(&launch);
	report_note("these hold while the sandbox runs; `esq stop` ends it");
	return 0;
}

const struct command cmd_connect = {
	.name = "connect",
	.operands = "claude|codex|pi [NAME] [-- ARG...]",
	.min_operands = 1,
	.max_operands = 2,
	.choices = "claude codex pi",
	.takes_rest = true,
	.summary = "Launch a coding agent with its commands running in a VM",
	.description =
		"The agent runs on the host, with your login and settings, and gets the ARGs. Its\n"
		"commands run in a sandbox that has the current directory at the same path: NAME,\n"
		"ESQ_SANDBOX or a server of this directory. Failing those, or given any option "
		"that\n"
		"describes a VM, one is started, and ends when its last agent does.\n"
		"\n"
		"The exit status is the agent's.",
	.options =
		(const struct opt[]){
			{ "print", 0, NULL,
			  "Show the settings instead, and leave the sandbox running" },
			{ "json", 0, NULL, "The same, as JSON" },
			{ "keep", 0, NULL, "Leave the sandbox running afterwards" },
			{ "codex-pty", 0, NULL, "Let Codex start commands in terminals" },
			{ "max-processes", 0, "N", "In a new VM, run at most N commands at once" },
			{ "extension", 0, "PATH",
			  "Pi's sandbox extension (default ESQ_PI_EXTENSION)", COMPLETE_FILE },
			{ 0 },
		},
	.groups = (const struct opt_group *const[]){ VM_OPTION_GROUPS, NULL },
	.run = connect_run,
};
