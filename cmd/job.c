#include <strings.h>

#include "cmd/cli/command.h"
#include "cmd/cli/output.h"
#include "cmd/cli/relay.h"
#include "sandbox/named.h"
#include "serve/client/jobs.h"
#include "serve/client/streams.h"
#include "util/text.h"
#include "vm/guest/run.h"

#define SHOWN_COMMAND 80

struct target {
	struct client *client;
	cJSON *job;
	bool was_named;
};

static void target_release(struct target *target)
{
	client_free(target->client);
	cJSON_Delete(target->job);
}
#define auto_target_release target_release

/* The operands are [NAME] [ID]. */
static struct client *find_sandbox(const struct args *args, const char **id, struct err *err)
{
	const char *name = args_operand(args, 0);

	*id = args_operand(args, 1);
	if (!*id && job_id_is_valid(name) && !named_exists(name))
		*id = take_ptr(&name);
	return client_require(name, err);
}

static bool find_target(struct target *target, const struct args *args, struct err *err)
{
	const char *id;

	target->client = find_sandbox(args, &id, err);
	target->was_named = id;
	target->job = target->client ? client_find_job(target->client, id, err) : NULL;
	return target->job;
}

static bool is_set(const cJSON *job, const char *key)
{
	return cJSON_IsTrue(json_get(job, key));
}

static void add_state(struct strlist *cells, const cJSON *job)
{
	if (is_set(job, "running"))
		strlist_add(cells, "running");
	else if (is_set(job, "timedOut"))
		strlist_add(cells, "timed out");
	else if (number_of(job, "signal"))
		strlist_printf(cells, "signal %d", (int)number_of(job, "signal"));
	else
		strlist_printf(cells, "exit %d", (int)number_of(job, "exitCode"));
}

static void add_command(struct strlist *cells, const cJSON *job)
{
	AUTO(buf_release) struct buf line = { 0 };
	const cJSON *word;

	cJSON_ArrayForEach(word, json_get(job, "command")) {
		if (line.len)
			buf_add_byte(&line, ' ');
		text_add_shell_quoted(&line, json_string(word));
	}
	strlist_printf(cells, "%.*s%s", SHOWN_COMMAND, buf_str(&line),
		       line.len > SHOWN_COMMAND ? "..." : "");
}

static void print_jobs(const cJSON *jobs)
{
	AUTO(strlist_release) struct strlist cells = { 0 };
	const cJSON *job;

	strlist_add_all(&cells, STRINGS("ID", "STATE", "STARTED", "COMMAND"));
	cJSON_ArrayForEach(job, jobs) {
		strlist_add(&cells, text_of(job, "id"));
		add_state(&cells, job);
		strlist_add(&cells, text_of(job, "startedAt"));
		add_command(&cells, job);
	}
	print_table(&cells, 4);
}

static int list_run(const struct args *args, struct err *err)
{
	const char *id;
	AUTO(client_free) struct client *client = find_sandbox(args, &id, err);
	AUTO(cJSON_Delete) cJSON *reply = cJSON_CreateObject();
	cJSON *found = !client ? NULL
		       : id    ? client_find_job(client, id, err)
			       : client_list_jobs(client, err);

	if (!found)
		return -1;
	json_add(id ? json_add_array(reply, "jobs") : reply, id ? NULL : "jobs", found);
	if (args_flag(args, "json"))
		print_json(reply);
	else
		print_jobs(json_get(reply, "jobs"));
	return 0;
}

static int relay_job(const struct target *target, struct process_spec spec, struct err *err)
{
	spec.job = text_of(target->job, "id");
	relay_fit_spec(&spec);
	return relay_run(client_spawn(target->client, &spec, err), &spec, err);
}

static int logs_run(const struct args *args, struct err *err)
{
	AUTO(target_release) struct target target = { 0 };
	const struct process_spec spec = { .action = args_flag(args, "follow") ? JOB_FOLLOW
									       : JOB_LOGS };

	return find_target(&target, args, err) ? MIN(relay_job(&target, spec, err), 0) : -1;
}

static int attach_run(const struct args *args, struct err *err)
{
	AUTO(target_release) struct target target = { 0 };

	if (!find_target(&target, args, err))
		return -1;

	const struct process_spec spec = {
		.action = JOB_ATTACH,
		.pipe_stdin = is_set(target.job, "stdin") && !args_flag(args, "no-stdin"),
		.tty = is_set(target.job, "tty"),
	};

	return relay_job(&target, spec, err);
}

/* With --json, prints the job as it is afterwards. */
static bool act(const struct target *target, struct process_spec spec, const struct args *args,
		struct process_result *result, struct err *err)
{
	spec.job = text_of(target->job, "id");
	if (!process_run(client_spawn(target->client, &spec, err), &(struct run_io){ 0 }, result,
			 err))
		return false;
	if (!args_flag(args, "json"))
		return true;

	AUTO(cJSON_Delete) cJSON *job = client_find_job(target->client, spec.job, err);

	if (job)
		print_json(job);
	return job;
}

static int wait_run(const struct args *args, struct err *err)
{
	AUTO(target_release) struct target target = { 0 };
	struct process_result result;

	if (!find_target(&target, args, err) ||
	    !act(&target, (struct process_spec){ .action = JOB_WAIT }, args, &result, err))
		return -1;
	return status_of_result(&result);
}

static bool read_signal(const char *text, enum guest_signal *signal, struct err *err)
{
	/* By Linux's numbers, from 1. */
	static const char *const names[] = { "HUP",    "INT",  "QUIT", "ILL",  "TRAP",
					     "ABRT",   "BUS",  "FPE",  "KILL", "USR1",
					     "SEGV",   "USR2", "PIPE", "ALRM", "TERM",
					     "STKFLT", "CHLD", "CONT", "STOP", "TSTP" };
	const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
	uint64_t number = 0;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcasecmp(name, names[i]) == 0)
			number = i + 1;
	if (!number && !parse_uint(text, 1, 64, &number)) {
		err_set(err, ERR_INVALID, "there is no signal '%s'", text);
		return err_hint(err, "give a name such as HUP or KILL, or a number from 1 to 64");
	}
	*signal = (enum guest_signal)number;
	return true;
}

/* Ending the wrong one cannot be undone, so the newest is no guess to make among several. */
static bool take_only_running(struct target *target, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *jobs = client_list_jobs(target->client, err);
	const cJSON *job;
	int running = 0;

	cJSON_ArrayForEach(job, jobs) {
		if (is_set(job, "running") && !running++) {
			cJSON_Delete(target->job);
			target->job = cJSON_Duplicate(job, true);
		}
	}
	if (running <= 1)
		return jobs;
	err_set(err, ERR_USAGE, "%d jobs are running", running);
	return err_hint(err, "name one of those that `esq job ls` lists");
}

static int kill_run(const struct args *args, struct err *err)
{
	AUTO(target_release) struct target target = { 0 };
	const char *signal = args_value(args, "signal");
	struct process_spec spec = { .action = signal ? JOB_SIGNAL : JOB_KILL,
				     .grace_ms = USUAL_GRACE_MS };

	return status_of((!signal || read_signal(signal, &spec.signal, err)) &&
			 find_target(&target, args, err) &&
			 (target.was_named || take_only_running(&target, err)) &&
			 act(&target, spec, args, &(struct process_result){ 0 }, err));
}

static const struct opt json_option[] = {
	JSON_OPTION,
	{ 0 },
};

static const struct command list_command = {
	.name = "ls",
	.alias = "list",
	.operands = "[NAME] [ID]",
	.max_operands = 2,
	.summary = "List the jobs that are running or have ended",
	.options = json_option,
	.run = list_run,
};

static const struct command logs_command = {
	.name = "logs",
	.operands = "[NAME] [ID]",
	.max_operands = 2,
	.summary = "Print the output that is kept of a job",
	.options =
		(const struct opt[]){
			{ "follow", 'f', NULL, "Go on printing until the job ends" },
			{ 0 },
		},
	.run = logs_run,
};

static const struct command attach_command = {
	.name = "attach",
	.operands = "[NAME] [ID]",
	.max_operands = 2,
	.passes_status = true,
	.summary = "Connect to a job's input and output",
	.description =
		"Prints the kept output, and goes on as `esq exec` would. Ctrl-C goes to the job.\n"
		"To leave a job that has a terminal running, press Ctrl-P and then Ctrl-Q.",
	.options =
		(const struct opt[]){
			{ "no-stdin", 'n', NULL, "Leave stdin unread" },
			{ 0 },
		},
	.run = attach_run,
};

static const struct command wait_command = {
	.name = "wait",
	.operands = "[NAME] [ID]",
	.max_operands = 2,
	.passes_status = true,
	.summary = "Wait for a job to end, and exit with its status",
	.options = json_option,
	.run = wait_run,
};

static const struct command kill_command = {
	.name = "kill",
	.operands = "[NAME] [ID]",
	.max_operands = 2,
	.summary = "End a job and all that it has started",
	.description = "Sends SIGTERM, and SIGKILL after 5 s. Returns once the job has ended.",
	.options =
		(const struct opt[]){
			{ "signal", 's', "SIGNAL", "Only send this signal to its process group" },
			JSON_OPTION,
			{ 0 },
		},
	.run = kill_run,
};

const struct command cmd_job = {
	.name = "job",
	.summary = "Follow, wait for and end commands that run in the background",
	.description =
		"`esq exec -d` starts a job, and prints its ID. With no ID, these take the newest.",
	.subcommands =
		(const struct command *const[]){ &list_command, &logs_command, &attach_command,
						 &wait_command, &kill_command, NULL },
};
