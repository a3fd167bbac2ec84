#include "serve/gateway/templates/start_command.h"

#include "serve/gateway/templates/stored.h"
#include "util/clock.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/guest/run.h"

#define RETRY_MS 250
#define ACTION_MS 60000
#define MAX_OUTPUT (2 * MIB)
#define MAX_SHOWN (64 * KIB)

bool start_command_exists(const cJSON *outcome)
{
	return text_at(outcome, "startCmd") || text_at(outcome, "readyCmd");
}

static bool run(const struct start_command *start, struct process_spec spec, struct buf *output,
		struct process_result *result, struct err *err)
{
	/* The guest is not trusted to keep the time. */
	const struct run_io io = { .out = output,
				   .deadline = now_ms() + spec.timeout_ms + ACTION_MS };

	spec.merge_stderr = true;
	spec.max_output = spec.detach ? JOB_ID_LENGTH + 1 : MAX_OUTPUT;
	return process_run(start->spawn(start->guest, &spec, err), &io, result, err);
}

static bool run_shell(const struct start_command *start, const char *command,
		      struct process_spec spec, struct buf *output, struct process_result *result,
		      struct err *err)
{
	const char *workdir = text_at(start->outcome, "workdir");

	spec.argv = STRINGS("/bin/bash", "-l", "-c", command);
	spec.env = start->env;
	spec.user = text_at(start->outcome, "user");
	spec.cwd = workdir ? workdir : "~";
	return run(start, spec, output, result, err);
}

/* Only the end of it, as notes or else as the error's detail. */
static void show(const struct start_command *start, struct buf *output, struct err *err)
{
	buf_consume(output, output->len - MIN(output->len, MAX_SHOWN));
	if (!start->shows_output && err->kind && output->len)
		err_detail(err, output->data, output->len);

	char *rest = start->shows_output ? output->data : NULL;

	for (const char *line; (line = strsep(&rest, "\n"));)
		if (*line)
			report_note("  %.4000s", line);
}

/* Also the pause between two tries. A start command may well leave a daemon and succeed. */
static bool check_job(const struct start_command *start, const char *job, struct err *err)
{
	const struct process_spec wait = { .action = JOB_WAIT, .job = job, .timeout_ms = RETRY_MS };
	struct process_result result = { 0 };
	int64_t until = now_ms() + RETRY_MS;

	if (job && !run(start, wait, NULL, &result, err))
		return false;
	if (!result.timed_out && result.exit_code)
		return err_set(err, ERR_FAILED, "the start command ended with status %d",
			       result.signal ? 128 + result.signal : result.exit_code);
	poll(NULL, 0, ms_until(until));
	return true;
}

static bool await_ready(const struct start_command *start, const char *job, struct err *err)
{
	const char *command = text_at(start->outcome, "readyCmd");
	AUTO(buf_release) struct buf output = { 0 };
	struct process_result result = { .exit_code = command ? -1 : 0 };

	for (int64_t deadline = now_ms() + READY_TIMEOUT_MS; ms_until(deadline);) {
		const struct process_spec spec = { .timeout_ms = MAX(ms_until(deadline), 1) };

		buf_truncate(&output, 0);
		if ((command && !run_shell(start, command, spec, &output, &result, err)) ||
		    !check_job(start, job, err))
			return false;
		if (!result.exit_code)
			return true;
	}
	err_set(err, ERR_TIMEOUT, "the ready command did not succeed within %d minutes",
		READY_TIMEOUT_MS / 60000);
	show(start, &output, err);
	return false;
}

bool start_command_run(const struct start_command *start, struct err *err)
{
	const char *command = text_at(start->outcome, "startCmd");
	AUTO(buf_release) struct buf job = { 0 };
	AUTO(buf_release) struct buf output = { 0 };
	struct process_result result;

	if (!command)
		return await_ready(start, NULL, err);
	if (!run_shell(start, command, (struct process_spec){ .detach = true }, &job, &result, err))
		return err_wrap(err, "cannot run the start command");
	buf_truncate(&job, MIN(job.len, JOB_ID_LENGTH));
	if (!job_id_is_valid(job.data))
		return err_set(err, ERR_FAILED, "the guest did not run the start command");

	const struct process_spec logs = { .action = JOB_LOGS, .job = job.data };
	bool is_ready = await_ready(start, job.data, err);

	run(start, logs, &output, &result, &(struct err){ 0 });
	show(start, &output, err);
	return is_ready;
}
