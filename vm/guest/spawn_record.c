#include "vm/guest/spawn_record.h"

#include <string.h>

#include "util/clock.h"

#define MAX_SIGNAL 64

static void add_record(struct buf *out, const struct process_spec *spec,
		       const struct buf *job_spawn)
{
	size_t start = record_begin(out, RECORD_SPAWN);

	record_add_number(out, TAG_FLAGS,
			  (spec->pipe_stdin ? SPAWN_PIPE_STDIN : 0) | (spec->tty ? SPAWN_TTY : 0) |
				  (spec->merge_stderr ? SPAWN_MERGE_STDERR : 0) |
				  (spec->task || spec->action ? SPAWN_TASK : 0) |
				  (spec->make_room ? SPAWN_MAKE_ROOM : 0) |
				  (spec->env_is_whole ? SPAWN_WHOLE_ENV : 0) |
				  (spec->spare_group ? SPAWN_SPARE_GROUP : 0) |
				  (spec->detach ? SPAWN_DETACH : 0));
	record_add_number(out, TAG_TIME_NS, (uint64_t)clock_ns(CLOCK_REALTIME));
	record_add_number(out, TAG_TIMEOUT_MS, (uint64_t)spec->timeout_ms);
	record_add_number(out, TAG_ROWS, spec->rows);
	record_add_number(out, TAG_COLUMNS, spec->columns);
	record_add_string(out, TAG_CWD, spec->cwd);
	record_add_string(out, TAG_USER, spec->user);
	record_add_string(out, TAG_ARG0, spec->arg0);
	record_add_strings(out, TAG_ARG, spec->action ? STRINGS("job") : spec->argv);
	record_add_strings(out, TAG_ENV, spec->env);
	if (spec->grace_ms)
		record_add_number(out, TAG_GRACE_MS, (uint64_t)spec->grace_ms);
	if (spec->action) {
		record_add_number(out, TAG_JOB_ACTION, spec->action);
		record_add_string(out, TAG_JOB, spec->job);
		record_add_number(out, TAG_SIGNAL, spec->signal);
	}
	record_add_string(out, TAG_JOB_TAG, spec->tag);
	record_add_string(out, TAG_JOB_NOTE, spec->note);
	if (job_spawn)
		record_add(out, TAG_JOB_SPAWN, job_spawn->data, job_spawn->len);
	record_end(out, start);
}

void spawn_add_record(struct buf *out, const struct process_spec *spec)
{
	AUTO(buf_release) struct buf job_spawn = { 0 };
	struct process_spec job = *spec;

	if (spec->action != JOB_RUN) {
		add_record(out, spec, NULL);
		return;
	}

	/* Wrapped in an action, it is refused by an older agent, which would otherwise run it. */
	job.action = JOB_NONE;
	job.detach = true;
	add_record(&job_spawn, &job, NULL);
	add_record(out, &(struct process_spec){ .action = JOB_RUN }, &job_spawn);
}

struct spawn_names spawn_names(const struct process_spec *spec)
{
	if (spec->action && spec->action != JOB_RUN)
		return (struct spawn_names){ .job = xstrdup(spec->job ? spec->job : "") };
	return (struct spawn_names){
		.program = xstrdup(spec->argv[0]),
		.cwd = xstrdup(spec->cwd ? spec->cwd : "/"),
		.user = spec->user ? xstrdup(spec->user) : NULL,
		.job = spec->action ? xstrdup("") : NULL,
	};
}

void spawn_names_release(struct spawn_names *names)
{
	free(names->program);
	free(names->cwd);
	free(names->user);
	free(names->job);
}

static void explain_unknown_user(const char *user, struct err *err)
{
	if (strchr(user, ':')) {
		err_set(err, ERR_NOT_FOUND, "the guest lacks the user or the group in '%s'", user);
		err_hint(err,
			 "see who there is with: esq exec -u root -- cat /etc/passwd /etc/group");
	} else {
		err_set(err, ERR_NOT_FOUND, "the guest has no user '%s'", user);
		err_hint(err, "add one with: esq user add %s", user);
	}
}

static void explain_old_agent(struct err *err)
{
	err_set(err, ERR_CONFLICT,
		"jobs are not supported, since the guest goes on from an older checkpoint");
	err_hint(err, "stop the sandbox and start it again");
}

static void explain_job(const char *job, uint64_t stage, int cause, struct err *err)
{
	if (stage == STAGE_SETUP) {
		err_sys(err, cause, "cannot reach the guest's jobs");
	} else if (stage != STAGE_JOB || cause == ENOSYS) {
		explain_old_agent(err);
	} else if (cause == EPIPE) {
		err_set(err, ERR_CONFLICT, "the job %s takes no input", job);
		err_hint(err, "only a running job that was started as interactive does");
		err->sys_errno = EPIPE;
	} else {
		explain_missing_job(job, err);
	}
}

static bool is_from_old_agent(const struct record *record, const struct spawn_names *names,
			      uint64_t stage, int cause)
{
	/* One gave a detached command no terminal. */
	if (stage == STAGE_SETUP)
		return cause == ENOTTY;

	/* Others take JOB_RUN for a task or a job that they lack. */
	return names->job && cause != EUSERS && !record_find(record, TAG_JOB, &(struct field){ 0 });
}

enum process_failure spawn_failure(const struct record *record, const struct spawn_names *names,
				   struct err *err)
{
	uint64_t stage = record_number(record, TAG_STAGE);
	int cause = (int)MIN(record_number(record, TAG_ERRNO), 4095);

	if (names->job && !names->program) {
		explain_job(names->job, stage, cause, err);
	} else if (is_from_old_agent(record, names, stage, cause)) {
		explain_old_agent(err);
	} else if (stage == STAGE_JOB) {
		err_set(err, ERR_BUSY, "%d jobs are running already", JOBS_RUNNING_MAX);
		err_hint(err, "end one with `esq job kill`, or wait for it with `esq job wait`");
	} else if (stage == STAGE_USER && cause == ENOENT && names->user) {
		explain_unknown_user(names->user, err);
	} else if (stage == STAGE_CWD) {
		err_sys(err, cause, "cannot enter %s in the guest", names->cwd);
		return FAILED_CWD;
	} else {
		err_sys(err, cause, "cannot run %s in the guest", names->program);
		return stage == STAGE_EXEC ? FAILED_EXEC : FAILED_BACKEND;
	}
	return FAILED_BACKEND;
}

void spawn_read_result(const struct record *record, bool had_grace, struct process_result *result)
{
	struct field field;

	result->signal = (int)MIN(record_number(record, TAG_SIGNAL), MAX_SIGNAL);
	result->timed_out = record_number(record, TAG_TIMED_OUT);

	/* One that caught the signal and exited 0 must not seem to have succeeded. */
	if (result->timed_out && !(had_grace && result->signal))
		result->signal = had_grace ? GUEST_SIGTERM : GUEST_SIGKILL;
	result->exit_code =
		result->signal ? -1 : (int)(record_number(record, TAG_EXIT_CODE) & 0xff);
	if (record_find(record, TAG_DURATION_MS, &field))
		result->duration_ms =
			(int64_t)MIN(record_number(record, TAG_DURATION_MS), UINT64_C(1) << 50);
}
