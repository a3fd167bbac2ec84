#include "agent/jobs/visits.h"

#include <inttypes.h>
#include <string.h>

#include "agent/jobs/jobs.h"
#include "agent/reply.h"
#include "util/clock.h"

/* No more is written to a stream on which this much waits. */
#define BACKLOG (64 * KIB)

struct visit {
	struct visit *next;
	struct command_streams streams; /* all NULL once it is over */
	struct buf requests;
	struct job *job;
	enum job_action action; /* JOB_NONE starts the job */
	uint64_t offset, last_offset; /* of the output */
	int64_t deadline;
	bool awaits_start, merges_stderr, has_input, takes_input, ends_input;
};

static struct visit *visits;

static void leave(struct visit *visit)
{
	command_streams_close(&visit->streams);
	buf_release(&visit->requests);
	if (visit->job)
		visit->job->visitors--;
}

static void refuse(struct visit *visit, int error)
{
	reply_failed(visit->streams.control, STAGE_JOB, error);
	leave(visit);
}

/* With the result of that job, or else with the visit's own. */
static void finish(struct visit *visit, const struct job *job)
{
	struct buf *out = &visit->streams.control->unsent;
	size_t start = record_begin(out, RECORD_EXITED);

	if (job)
		job_add_result(job, out);
	else
		record_add_number(out, TAG_TIMED_OUT, !ms_until(visit->deadline));
	record_add_number(out, TAG_STDOUT_BYTES, visit->streams.stdio->written);
	record_add_number(out, TAG_STDERR_BYTES, visit->streams.errors->written);
	record_end(out, start);
	leave(visit);
}

static void finish_with(struct visit *visit, const struct buf *output)
{
	reply(visit->streams.control, RECORD_STARTED);
	mux_write(visit->streams.stdio, buf_str(output), output->len);
	finish(visit, NULL);
}

/* The job's command reads the same fields, under another type. */
static void pass_record(struct job *job, enum record_type type, const struct record *record)
{
	if (job_is_over(job) || job->streams.control->unsent.len >= BACKLOG)
		return;

	struct buf *out = &job->streams.control->unsent;
	size_t start = record_begin(out, type);

	buf_add(out, record->fields, record->size);
	record_end(out, start);
}

static bool job_takes_input(const struct job *job)
{
	return !job_is_over(job) && !job->streams.stdio->peer_stopped &&
	       !job->streams.stdio->ending;
}

static void reply_found(struct visit *visit)
{
	reply_started(visit->streams.control, visit->job->pid, visit->job->tty ? SPAWN_TTY : 0);
}

static void greet(struct visit *visit, const struct record *request)
{
	struct job *job = visit->job;
	bool writes = visit->action == JOB_WRITE || visit->action == JOB_END_INPUT;

	if (writes && !job_takes_input(job)) {
		refuse(visit, EPIPE);
		return;
	}
	reply_found(visit);
	visit->takes_input = writes || visit->action == JOB_ATTACH;
	visit->ends_input = visit->action == JOB_END_INPUT;
	if (visit->action == JOB_LOGS)
		visit->last_offset = job->output.end;
	if (visit->action == JOB_LISTEN)
		visit->offset = job->heard;
	if (visit->action == JOB_RESIZE ||
	    (visit->action == JOB_ATTACH && record_number(request, TAG_ROWS)))
		pass_record(job, RECORD_RESIZE, request);
	if (visit->action == JOB_SIGNAL)
		pass_record(job, RECORD_SIGNAL, request);
	if (visit->action == JOB_KILL) {
		job->killed = true;
		pass_record(job, RECORD_END_TREE, request);
	}
}

/* NULL if there is no such job, or no room for a new one. */
static struct job *find_or_start(uint64_t action, const struct record *request)
{
	AUTO(free) char *name = record_string(request, TAG_JOB);
	struct field field;
	struct record spawn;

	if (action == JOB_NONE)
		return job_start(request);
	if (action != JOB_RUN)
		return job_find(name ? name : "", action == JOB_LISTEN);
	if (!record_find(request, TAG_JOB_SPAWN, &field) ||
	    record_parse(field.data, field.size, RECORD_MAX_TO_AGENT, &spawn) != PARSE_OK)
		return NULL;
	return job_start(&spawn);
}

bool visit_begin(const struct command_streams *streams, const struct record *request,
		 struct buf *requests)
{
	uint64_t flags = record_number(request, TAG_FLAGS);
	uint64_t action = record_number(request, TAG_JOB_ACTION);
	uint64_t timeout_ms = action ? record_number(request, TAG_TIMEOUT_MS) : 0;

	if (!action && !(flags & SPAWN_DETACH))
		return false;

	AUTO(buf_release) struct buf list = { 0 };
	struct visit *visit = xmalloc(sizeof(*visit));

	*visit = (struct visit){
		.next = visits,
		.streams = *streams,
		.job = find_or_start(action, request),
		.action = (enum job_action)action,
		.last_offset = UINT64_MAX,
		.awaits_start = action == JOB_NONE || action == JOB_RUN,
		.deadline = timeout_ms ? now_ms() + (int64_t)timeout_ms : NO_DEADLINE,
		.merges_stderr = flags & (SPAWN_MERGE_STDERR | SPAWN_TTY),
		.has_input = flags & (SPAWN_PIPE_STDIN | SPAWN_TTY),
	};
	visits = visit;
	if (visit->job)
		visit->job->visitors++;
	if (action == JOB_LIST) {
		jobs_describe(&list);
		finish_with(visit, &list);
	} else if (!visit->job || action >= JOB_ACTIONS) {
		refuse(visit, visit->job ? ENOSYS : visit->awaits_start ? EUSERS : ENOENT);
	} else if (!visit->awaits_start) {
		greet(visit, request);
		buf_swap(requests, &visit->requests);
	}
	return true;
}

static void take_requests(struct visit *visit)
{
	struct mux_stream *control = visit->streams.control;
	struct buf *requests = &visit->requests;
	struct record request;

	buf_add(requests, buf_str(&control->received), control->received.len);
	mux_consume(visit->streams.mux, control, control->received.len);
	while (record_parse(requests->data, requests->len, RECORD_MAX_TO_AGENT, &request) ==
	       PARSE_OK) {
		if (visit->action == JOB_ATTACH && request.type == RECORD_END_INPUT)
			visit->ends_input = true;
		else if (visit->action == JOB_ATTACH && request.type != RECORD_SPAWN)
			pass_record(visit->job, request.type, &request);
		buf_consume(requests, RECORD_HEADER_SIZE + request.size);
	}
}

/* The end of the stream alone is no end of input, since a client that leaves ends it too. */
static bool move_input(struct visit *visit)
{
	struct mux_stream *from = visit->streams.stdio, *to = visit->job->streams.stdio;

	if (!job_takes_input(visit->job)) {
		reply(visit->streams.control, RECORD_STDIN_CLOSED);
		mux_stop(visit->streams.mux, from);
		visit->takes_input = false;
		return true;
	}
	if (to->unsent.len < BACKLOG) {
		mux_write(to, buf_str(&from->received), from->received.len);
		mux_consume(visit->streams.mux, from, from->received.len);
	}

	bool has_all = !visit->has_input || (from->peer_ended && !from->received.len);

	if (has_all && visit->ends_input && !visit->job->tty)
		mux_end(to);
	return has_all;
}

static struct mux_stream *stream_for(const struct visit *visit, bool is_stderr)
{
	return is_stderr && !visit->merges_stderr ? visit->streams.errors : visit->streams.stdio;
}

static bool has_room(const struct mux_stream *stream)
{
	return stream->unsent.len < BACKLOG || stream->peer_stopped;
}

static bool mark_cut(struct visit *visit, uint64_t start)
{
	struct mux_stream *stream = stream_for(visit, true);
	AUTO(buf_release) struct buf mark = { 0 };

	if (!has_room(stream))
		return false;
	buf_printf(&mark, "[esq: %" PRIu64 " bytes of output were not kept]%s\n",
		   start - visit->offset, visit->job->tty ? "\r" : "");
	mux_write(stream, mark.data, mark.len);
	visit->offset = start;
	return true;
}

/* Whether the visitor has all that there is for it so far. */
static bool move_output(struct visit *visit)
{
	const struct kept_output *output = &visit->job->output;
	uint64_t start = kept_output_start(output), end = MIN(output->end, visit->last_offset);

	if (visit->offset < MIN(start, end) && !mark_cut(visit, start))
		return false;
	for (const struct piece *piece = output->first; piece && visit->offset < end;
	     piece = piece->next) {
		struct mux_stream *stream = stream_for(visit, piece->is_stderr);
		size_t sent = visit->offset - piece->offset;

		if (sent >= piece->data.len)
			continue;
		if (!has_room(stream))
			return false;
		mux_write(stream, piece->data.data + sent, piece->data.len - sent);
		visit->offset = piece->offset + piece->data.len;
	}
	return true;
}

static void await_start(struct visit *visit)
{
	const struct job *job = visit->job;
	AUTO(buf_release) struct buf line = { 0 };

	if (visit->streams.control->peer_ended) {
		leave(visit);
	} else if (job->pid && visit->action == JOB_RUN) {
		reply_found(visit);
		visit->awaits_start = false;
	} else if (job->pid) {
		buf_printf(&line, "%s\n", job->id);
		finish_with(visit, &line);
	} else if (job_is_over(job)) {
		struct buf *out = &visit->streams.control->unsent;
		size_t start = record_begin(out, RECORD_FAILED);

		job_add_result(job, out);
		record_add_string(out, TAG_JOB, job->id);
		record_end(out, start);
		leave(visit);
	}
}

static bool listens(const struct visit *visit)
{
	return visit->action == JOB_RUN || visit->action == JOB_LISTEN;
}

static bool holds_back(const struct visit *visit)
{
	return visit->action == JOB_ATTACH || listens(visit);
}

static void run(struct visit *visit)
{
	struct job *job = visit->job;
	enum job_action action = visit->action;

	take_requests(visit);

	bool has_left = visit->streams.control->peer_ended;
	bool has_written = visit->takes_input && move_input(visit);
	bool reads = holds_back(visit) || action == JOB_FOLLOW || action == JOB_LOGS;
	bool lags = reads && !has_left && !move_output(visit);

	if (listens(visit))
		job->heard = MAX(job->heard, visit->offset);
	if (has_left) {
		leave(visit);
	} else if (action == JOB_SIGNAL || action == JOB_RESIZE || (action == JOB_LOGS && !lags) ||
		   (!reads && has_written) || !ms_until(visit->deadline)) {
		finish(visit, NULL);
	} else if (lags) {
		job->held |= holds_back(visit);
	} else if (job_is_over(job)) {
		job->seen |= action == JOB_RUN;
		finish(visit, job);
	}
}

int64_t visits_run(void)
{
	int64_t deadline = NO_DEADLINE;

	jobs_run();
	for (struct visit **link = &visits; *link;) {
		struct visit *visit = *link;

		if (visit->streams.control && visit->awaits_start)
			await_start(visit);
		if (visit->streams.control && !visit->awaits_start) {
			bool lagged = visit->offset < visit->job->output.end;

			run(visit);

			/* A job that this visit held back needs another round. */
			if (holds_back(visit) && lagged && !visit->job->held)
				deadline = 0;
		}
		if (visit->streams.control) {
			deadline = MIN(deadline, visit->deadline);
			link = &visit->next;
		} else {
			*link = visit->next;
			free(visit);
		}
	}
	return jobs_flush() ? 0 : deadline;
}

void visits_drop(void)
{
	for (struct visit *visit = visits; visit; visit = visit->next)
		if (visit->streams.control)
			leave(visit);
}
