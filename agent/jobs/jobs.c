#include "agent/jobs/jobs.h"

#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "util/clock.h"

static struct job *jobs, *ended_jobs;
static struct mux our_end = { .side = MUX_HOST, .next_id = MUX_HOST };
static struct mux their_end = { .side = MUX_AGENT, .next_id = MUX_AGENT };

static bool answers_to(const struct job *job, const char *name)
{
	if (strncmp(name, JOB_BY_PID, strlen(JOB_BY_PID)) == 0)
		return strtol(name + strlen(JOB_BY_PID), NULL, 10) == job->pid;
	return job->tag && strncmp(name, JOB_BY_TAG, strlen(JOB_BY_TAG)) == 0 &&
	       strcmp(name + strlen(JOB_BY_TAG), job->tag) == 0;
}

struct job *job_find(const char *name, bool may_be_over)
{
	struct job *ended = NULL;

	for (struct job *job = jobs; job; job = job->next) {
		if (strcmp(job->id, name) == 0)
			return job;
		if (!job->pid || !answers_to(job, name))
			continue;
		if (!job_is_over(job))
			return job;
		if (may_be_over && !ended)
			ended = job;
	}
	return ended;
}

/* Not a count, which a revert would wind back: an old id must not come to mean a new job. */
static void choose_id(struct job *job)
{
	do {
		uint32_t number = 0;

		getrandom(&number, sizeof(number), 0);
		snprintf(job->id, sizeof(job->id), "%0*x", JOB_ID_LENGTH, number);
	} while (job_find(job->id, true));
}

static void describe(struct job *job, const struct record *request)
{
	struct buf *out = &job->description;
	struct field field;

	record_add_string(out, TAG_JOB, job->id);
	record_add_number(out, TAG_FLAGS, record_number(request, TAG_FLAGS));
	record_add_number(out, TAG_TIME_NS, record_number(request, TAG_TIME_NS));
	for (size_t at = 0; out->len < JOB_WORDS_MAX && record_next(request, &at, &field);)
		if (field.tag == TAG_ARG)
			record_add(out, TAG_ARG, field.data,
				   MIN(field.size, JOB_WORDS_MAX - out->len));
}

struct job *job_start(const struct record *request)
{
	struct mux_stream *streams[3];
	size_t running = 0;

	for (const struct job *job = jobs; job; job = job->next)
		running += !job_is_over(job);
	if (running >= JOBS_RUNNING_MAX)
		return NULL;

	AUTO(buf_release) struct buf service = { 0 };
	struct job *job = xmalloc(sizeof(*job));

	record_end(&service, record_begin(&service, RECORD_OPEN_COMMAND));
	mux_open(&our_end, &service, streams, ARRAY_SIZE(streams));
	mux_write(streams[0], request->fields - RECORD_HEADER_SIZE,
		  RECORD_HEADER_SIZE + request->size);
	*job = (struct job){
		.next = jobs,
		.streams = { &our_end, streams[0], streams[1], streams[2] },
		.started_at = now_ms(),
		.tag = record_string(request, TAG_JOB_TAG),
		.note = record_string(request, TAG_JOB_NOTE),
		.tty = record_number(request, TAG_FLAGS) & SPAWN_TTY,
	};
	choose_id(job);
	describe(job, request);
	jobs = job;
	return job;
}

void job_add_result(const struct job *job, struct buf *out)
{
	struct record last;
	struct field field;

	record_parse(job->last_record.data, job->last_record.len, RECORD_MAX_TO_HOST, &last);
	for (size_t at = 0; record_next(&last, &at, &field);)
		if (field.tag != TAG_STDOUT_BYTES && field.tag != TAG_STDERR_BYTES)
			record_add(out, field.tag, field.data, field.size);
	record_add_number(out, TAG_DURATION_MS, (uint64_t)(job->ended_at - job->started_at));
	record_add_number(out, TAG_ENDED_MS_AGO, (uint64_t)(now_ms() - job->ended_at));
}

void jobs_describe(struct buf *out)
{
	for (const struct job *job = jobs; job; job = job->next) {
		if (!job->pid)
			continue;

		size_t start = record_begin(out, RECORD_JOB);

		buf_add(out, job->description.data, job->description.len);
		record_add_number(out, TAG_PID, (uint64_t)job->pid);
		record_add_string(out, TAG_JOB_TAG, job->tag);
		record_add_string(out, TAG_JOB_NOTE, job->note);
		if (job_is_over(job))
			job_add_result(job, out);
		record_end(out, start);
	}
}

static bool open_command(const struct frame *frame, void *context)
{
	return commands_open(context, frame->stream, NULL);
}

static bool carry(struct mux *from, struct mux *to)
{
	bool any = false;

	for (; mux_flush(from); any = true) {
		buf_swap(&from->out, &to->in);
		mux_parse(to, open_command, to);
	}
	return any;
}

static void take_records(struct job *job)
{
	struct mux_stream *control = job->streams.control;
	struct record record;

	while (record_parse(control->received.data, control->received.len, RECORD_MAX_TO_HOST,
			    &record) == PARSE_OK) {
		size_t size = RECORD_HEADER_SIZE + record.size;

		if (record.type == RECORD_STARTED)
			job->pid = (int)record_number(&record, TAG_PID);
		if (record.type == RECORD_EXITED || record.type == RECORD_FAILED) {
			buf_add(&job->last_record, control->received.data, size);
			job->ended_at = now_ms();
		}
		mux_consume(&our_end, control, size);
	}
}

/* Whether the stream has ended. */
static bool take_output(struct job *job, struct mux_stream *stream)
{
	kept_output_add(&job->output, stream == job->streams.errors, stream->received.data,
			stream->received.len);
	mux_consume(&our_end, stream, stream->received.len);
	return stream->peer_ended;
}

static void run(struct job *job)
{
	take_records(job);

	/* Once the process has gone, what is left of its output is bounded. */
	bool keeps_all = job->held && job->last_record.len;

	if (job->held && !job->killed && !keeps_all)
		return;

	/* First, so that an attached visitor gets all that comes now. */
	if (!keeps_all)
		kept_output_trim(&job->output, JOB_OUTPUT_KEPT);

	bool has_all = take_output(job, job->streams.stdio);

	has_all &= take_output(job, job->streams.errors);
	if (!has_all || !job->last_record.len)
		return;
	command_streams_close(&job->streams);
	free(take_ptr(&job->note));
	job->next_ended = ended_jobs;
	ended_jobs = job;
}

static void forget(struct job *job)
{
	for (struct job **link = &jobs; *link; link = &(*link)->next) {
		if (*link == job) {
			*link = job->next;
			break;
		}
	}
	kept_output_trim(&job->output, 0);
	buf_release(&job->description);
	buf_release(&job->last_record);
	free(job->tag);
	free(job);
}

static void forget_old_jobs(void)
{
	size_t unseen = 0, seen = 0, size = 0;

	for (struct job **link = &ended_jobs; *link;) {
		struct job *job = *link;
		bool goes = !job->pid ||
			    (job->seen ? ++seen > JOBS_SEEN_MAX : ++unseen > JOBS_ENDED_MAX);
		size_t kept = size < JOBS_ENDED_OUTPUT ? JOB_OUTPUT_KEPT : 0;

		if (goes && !job->visitors) {
			*link = job->next_ended;
			forget(job);
			continue;
		}
		if (!job->visitors)
			kept_output_trim(&job->output, job->seen ? JOB_SEEN_OUTPUT : kept);
		size += job->seen ? 0 : job->output.size;
		link = &job->next_ended;
	}
}

void jobs_run(void)
{
	carry(&their_end, &our_end);
	for (struct job *job = jobs; job; job = job->next) {
		if (!job_is_over(job))
			run(job);
		job->held = false;
	}
	forget_old_jobs();
}

bool jobs_flush(void)
{
	return carry(&our_end, &their_end);
}
