/* The tools for commands that run in the background. */
#include "serve/mcp/tool_jobs.h"

#include "serve/client/jobs.h"
#include "serve/mcp/excerpt.h"
#include "serve/mcp/refusals.h"
#include "util/text.h"
#include "vm/guest/result.h"

#define ACTION_MS 60000

/* clang-format off */
#define JOB_ARGUMENT { "job", ARGUMENT_NAME, true, "The id that run_command gave" }
/* clang-format on */

static bool act(const struct tool_call *call, struct process_spec spec, const struct buf *input,
		struct excerpt *output, struct err *err)
{
	AUTO(excerpt_release) struct excerpt none = { 0 };
	struct process_result result;

	if (!spec.job)
		spec.job = tool_name_argument(call, "job");
	spec.merge_stderr = true;
	if (spec.action != JOB_WAIT)
		spec.timeout_ms = ACTION_MS;
	if (!excerpt_run(output ? output : &none, call, &spec, input, &result, err))
		return false;

	/* The result of the other two is the job's own. */
	return !result.timed_out || spec.action == JOB_WAIT || spec.action == JOB_KILL ||
	       err_set(err, ERR_TIMEOUT, "the job did not %s in %d s",
		       input ? "read all of the input" : "give its output", ACTION_MS / 1000);
}

bool tool_write_to_job(const struct tool_call *call, const char *job, const struct buf *input,
		       bool ends, struct err *err)
{
	const struct process_spec spec = { .action = ends ? JOB_END_INPUT : JOB_WRITE,
					   .job = job,
					   .pipe_stdin = input->len };

	return act(call, spec, input, NULL, err);
}

/* The state comes first, so that a job that is said to have ended has all of its output there. */
static bool report_job(struct tool_call *call, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *job =
		client_find_job(call->client, tool_name_argument(call, "job"), err);
	AUTO(excerpt_release) struct excerpt output = { 0 };
	struct process_result result;

	if (!job || !act(call, (struct process_spec){ .action = JOB_LOGS }, NULL, &output, err))
		return false;
	excerpt_report(&output, call, process_result_parse(&result, job) ? &result : NULL);
	if (call->failed) {
		const char *started = json_string(json_get(job, "startedAt"));
		AUTO(free) char *second = xstrndup(started, strcspn(started, "Z"));

		refusals_report(call, second);
	}
	return true;
}

static bool job_output(struct tool_call *call, struct err *err)
{
	const struct process_spec wait = {
		.action = JOB_WAIT,
		.timeout_ms = tool_count_argument(call, "wait_seconds", 0) * 1000,
	};

	return (!wait.timeout_ms || act(call, wait, NULL, NULL, err)) && report_job(call, err);
}

static bool job_input(struct tool_call *call, struct err *err)
{
	AUTO(buf_release) struct buf text = { 0 };
	bool ends = cJSON_IsTrue(json_get(call->arguments, "end"));

	json_bytes(json_get(call->arguments, "text"), &text);
	return tool_write_to_job(call, tool_name_argument(call, "job"), &text, ends, err) &&
	       tool_say(call, "Sent %zu bytes%s", text.len, ends ? ", and ended the input" : "");
}

static bool kill_job(struct tool_call *call, struct err *err)
{
	const struct process_spec spec = { .action = JOB_KILL, .grace_ms = USUAL_GRACE_MS };

	if (!act(call, spec, NULL, NULL, err) || !report_job(call, err))
		return false;
	call->failed = false;
	return true;
}

static bool list_jobs(struct tool_call *call, struct err *err)
{
	cJSON *jobs = client_list_jobs(call->client, err);
	AUTO(buf_release) struct buf text = { 0 };
	int64_t left_out = 0;

	if (!jobs)
		return false;
	json_add(call->facts, "jobs", jobs);
	json_print(&text, jobs);
	for (size_t size = text.len; size > TOOL_MAX_TEXT; size -= text.len + 1, left_out++) {
		AUTO(cJSON_Delete) cJSON *oldest = cJSON_DetachItemFromArray(jobs, 0);

		buf_truncate(&text, 0);
		json_print(&text, oldest);
	}
	if (left_out)
		json_add_int(call->facts, "olderJobsLeftOut", left_out);
	return tool_show_facts(call);
}

const struct tool tool_job_output = {
	.name = "job_output",
	.title = "Read a job's output",
	.description =
		"Returns what a background job has written so far, and its exit status if it "
		"has ended. Of long output only the start and the end are returned.",
	.arguments =
		(const struct tool_argument[]){
			JOB_ARGUMENT,
			{ "wait_seconds", ARGUMENT_INDEX, false,
			  "First wait up to this long for the job to end (default: 0)",
			  TOOL_MAX_SECONDS },
			{ 0 },
		},
	.read_only = true,
	.run = job_output,
};

const struct tool tool_job_input = {
	.name = "job_input",
	.title = "Write to a job's input",
	.description =
		"Sends text to a background job that was started with interactive or terminal.",
	.arguments =
		(const struct tool_argument[]){
			JOB_ARGUMENT,
			{ "text", ARGUMENT_TEXT, true,
			  "Sent as it is, so end a line with a newline" },
			{ "end", ARGUMENT_SWITCH, false,
			  "Then end the input. For a terminal, send the character U+0004 instead" },
			{ 0 },
		},
	.destructive = true,
	.open_world = true,
	.run = job_input,
};

const struct tool tool_kill_job = {
	.name = "kill_job",
	.title = "End a job",
	.description = "Ends a background job and all that it has started, with SIGTERM and then "
		       "SIGKILL, and returns its output.",
	.arguments = (const struct tool_argument[]){ JOB_ARGUMENT, { 0 } },
	.destructive = true,
	.run = kill_job,
};

const struct tool tool_list_jobs = {
	.name = "list_jobs",
	.title = "List the VM's jobs",
	.description = "Returns JSON with each background job's id, command and state.",
	.arguments = (const struct tool_argument[]){ { 0 } },
	.read_only = true,
	.run = list_jobs,
};
