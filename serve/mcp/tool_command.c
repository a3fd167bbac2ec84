/* The run_command tool. */
#include "serve/client/jobs.h"
#include "serve/mcp/excerpt.h"
#include "serve/mcp/refusals.h"
#include "serve/mcp/tool_jobs.h"
#include "util/clock.h"
#include "util/text.h"

#define DEFAULT_SECONDS 120
#define TERMINAL_ROWS 40
#define TERMINAL_COLUMNS 120

static bool is_on(const struct tool_call *call, const char *name)
{
	return cJSON_IsTrue(json_get(call->arguments, name));
}

static bool start_job(struct tool_call *call, struct process_spec spec, const struct buf *input,
		      struct err *err)
{
	bool stays_open = is_on(call, "interactive") || is_on(call, "terminal");

	spec.detach = true;
	spec.pipe_stdin |= stays_open;
	spec.tty = is_on(call, "terminal");
	spec.rows = TERMINAL_ROWS;
	spec.columns = TERMINAL_COLUMNS;

	AUTO(free) char *id = client_start_job(call->client, &spec, NULL, err);

	if (!id)
		return false;

	/* A conflict is a job that has ended or closed its input, as any command may. */
	if (*id && input->len && !tool_write_to_job(call, id, input, !stays_open, err) &&
	    err->kind != ERR_CONFLICT) {
		err_wrap(err, "job %s has started, but may lack some of its stdin", id);
		return err_hint(err, "see job_output, or end it with kill_job");
	}
	json_add_string(call->facts, "job", *id ? id : NULL);
	json_add_bool(call->facts, "running", true);
	return tool_say(call, "[started in the background%s%s]", *id ? " as job " : "", id);
}

static bool run_to_end(struct tool_call *call, const struct process_spec *spec,
		       const struct buf *input, struct err *err)
{
	AUTO(excerpt_release) struct excerpt output = { 0 };
	int64_t now = clock_ns(CLOCK_REALTIME);
	AUTO(free) char *since = xasprintf("%.19s.%06d", format_time(now / NS_PER_S).text,
					   (int)(now % NS_PER_S / 1000));
	struct process_result result;

	if (is_on(call, "interactive") || is_on(call, "terminal"))
		return err_set(err, ERR_INVALID, "interactive and terminal need background");
	if (!excerpt_run(&output, call, spec, input, &result, err))
		return false;
	excerpt_report(&output, call, &result);
	if (call->failed)
		refusals_report(call, since);
	return true;
}

static bool run_command(struct tool_call *call, struct err *err)
{
	const char *directory = tool_name_argument(call, "cwd");
	AUTO(free) char *shell = tool_sandbox_fact(call, "shell", err);
	AUTO(free) char *cwd = shell && directory ? tool_guest_path(call, directory, err) : NULL;
	AUTO(buf_release) struct buf input = { 0 };
	bool background = is_on(call, "background");

	if (!shell || (directory && !cwd))
		return false;
	json_bytes(json_get(call->arguments, "stdin"), &input);

	int64_t seconds =
		tool_count_argument(call, "timeout_seconds", background ? 0 : DEFAULT_SECONDS);
	const struct process_spec spec = {
		.argv = STRINGS(shell, "-c", tool_name_argument(call, "command")),
		.cwd = cwd,
		.pipe_stdin = input.len > 0,
		.merge_stderr = true,
		.timeout_ms = seconds * 1000,
		.grace_ms = USUAL_GRACE_MS,
	};

	return background ? start_job(call, spec, &input, err)
			  : run_to_end(call, &spec, &input, err);
}

const struct tool tool_run_command = {
	.name = "run_command",
	.title = "Run a command in the VM",
	.description =
		"Runs a shell command in the VM and returns its output, stdout and stderr "
		"together, and its exit status. Each call has a new shell and no terminal: files "
		"and jobs started with & stay, while variables and `cd` do not. Of long output "
		"only "
		"the start and the end are returned.",
	.arguments =
		(const struct tool_argument[]){
			{ "command", ARGUMENT_NAME, true,
			  "For bash, or for sh if the VM has no bash" },
			{ "cwd", ARGUMENT_NAME, false, "The directory to start in" },
			{ "stdin", ARGUMENT_TEXT, false, "The command's input (default: none)" },
			{ "timeout_seconds", ARGUMENT_COUNT, false,
			  "When to end the command (default: 120, or never in the background)",
			  TOOL_MAX_SECONDS },
			{ "background", ARGUMENT_SWITCH, false,
			  "Return a job's id at once and leave it running, as for a server or a "
			  "long build. job_output gives its output and status" },
			{ "interactive", ARGUMENT_SWITCH, false,
			  "Keep a background job's input open for job_input" },
			{ "terminal", ARGUMENT_SWITCH, false,
			  "The same, and give the job a terminal" },
			{ 0 },
		},
	.destructive = true,
	.open_world = true,
	.run = run_command,
};
