#include "serve/codex/job.h"

#include <sodium.h>

#include "serve/api/exec_request.h"
#include "util/clock.h"
#include "util/text.h"

#define MAX_WAIT_MS 30000
#define MAX_WAITING 256
#define REMEMBERED_WRITES 4096
#define EXIT_BACKEND_FAILED 125

/* So that one process's flood cannot starve the others, or the client's requests. */
#define EVENTS_PER_TURN 8

struct pending_read {
	struct pending_read *next;
	cJSON *request_id;
	int64_t after, deadline;
	size_t max_bytes;
	bool paged; /* maxBytes was given */
};

struct pending_write {
	struct pending_write *next;
	cJSON *request_id;
	struct buf data;
};

struct remembered_write {
	unsigned char id[16], data[16]; /* hashes */
};

struct codex_job *codex_job_new(struct websocket *ws, const cJSON *request_id,
				const struct codex_start *start, struct process *process)
{
	struct codex_job *job = xmalloc(sizeof(*job));

	*job = (struct codex_job){
		.ws = ws,
		.id = xstrdup(start->process_id),
		.process = process,
		.start_id = cJSON_Duplicate(request_id, false),
		.tty = start->spec.tty,
		.stdin_open = start->spec.tty || start->spec.pipe_stdin,
		.next_seq = 1,
	};
	return job;
}

static void drop_read(struct codex_job *job, struct pending_read **link)
{
	struct pending_read *read = *link;

	*link = read->next;
	job->waiting--;
	cJSON_Delete(read->request_id);
	free(read);
}

static void drop_write(struct codex_job *job)
{
	struct pending_write *write = job->writes;

	job->writes = write->next;
	job->waiting--;
	cJSON_Delete(write->request_id);
	buf_release(&write->data);
	free(write);
}

void codex_job_free(struct codex_job *job)
{
	while (job->reads)
		drop_read(job, &job->reads);
	while (job->writes)
		drop_write(job);
	process_free(job->process);
	history_release(&job->history);
	buf_release(&job->write_ids);
	cJSON_Delete(job->start_id);
	free(job->failure);
	free(job->id);
	free(job);
}

static bool has_room_to_wait(const struct codex_job *job, const cJSON *request_id)
{
	struct err err;

	if (job->waiting < MAX_WAITING)
		return true;
	err_set(&err, ERR_BUSY, "%d requests are waiting on this process already", MAX_WAITING);
	rpc_fail(job->ws, request_id, &err);
	return false;
}

static bool is_due(const struct codex_job *job, const struct pending_read *read)
{
	return !job->process || job->next_seq - 1 > read->after || now_ms() >= read->deadline;
}

static void answer_read(const struct codex_job *job, const cJSON *request_id,
			const struct pending_read *read)
{
	cJSON *result = cJSON_CreateObject();
	int64_t last = history_to_json(json_add_array(result, "chunks"), &job->history, read->after,
				       read->max_bytes);
	const char *failure = job->failure;

	if (!failure && job->history.dropped_seq > read->after)
		failure = "some of this output is no longer retained";
	json_add_int(result, "nextSeq", read->paged && last ? last + 1 : job->next_seq);
	json_add_bool(result, "exited", !job->process);
	json_add(result, "exitCode",
		 job->process ? cJSON_CreateNull() : cJSON_CreateNumber(job->exit_code));
	json_add_bool(result, "closed", !job->process);
	json_add_bool(result, "sandboxDenied", false);
	json_add_string(result, "failure", failure);
	rpc_reply(job->ws, request_id, result);
}

bool codex_job_read(struct codex_job *job, const cJSON *request_id, struct params *params)
{
	struct pending_read read = { .next = job->reads, .paged = params_get(params, "maxBytes") };

	read.after = params_int(params, "afterSeq", JSON_MAX_INT, 0);
	read.max_bytes = (size_t)params_int(params, "maxBytes", EXEC_MAX_OUTPUT, MIB);
	read.deadline = now_ms() + params_int(params, "waitMs", MAX_WAIT_MS, 0);
	if (params->failed)
		return false;
	if (is_due(job, &read)) {
		answer_read(job, request_id, &read);
	} else if (has_room_to_wait(job, request_id)) {
		read.request_id = cJSON_Duplicate(request_id, false);
		job->reads = memcpy(xmalloc(sizeof(read)), &read, sizeof(read));
		job->waiting++;
	}
	return true;
}

static void answer_due_reads(struct codex_job *job)
{
	for (struct pending_read **link = &job->reads; *link && !websocket_congested(job->ws);) {
		if (is_due(job, *link)) {
			answer_read(job, (*link)->request_id, *link);
			drop_read(job, link);
		} else {
			link = &(*link)->next;
		}
	}
}

void reply_write_status(struct websocket *ws, const cJSON *request_id, const char *status)
{
	cJSON *result = cJSON_CreateObject();

	json_add_string(result, "status", status);
	rpc_reply(ws, request_id, result);
}

static bool takes_input(const struct codex_job *job)
{
	return job->process && job->stdin_open;
}

static void feed_input(struct codex_job *job)
{
	while (job->writes) {
		struct buf *data = &job->writes->data;
		bool open = takes_input(job);

		if (open && data->len)
			buf_consume(data, process_write(job->process, data->data, data->len));
		if (open && data->len)
			return;
		reply_write_status(job->ws, job->writes->request_id,
				   open ? "accepted" : "stdinClosed");
		drop_write(job);
	}
}

static const struct remembered_write *recall(const struct codex_job *job,
					     const struct remembered_write *write)
{
	const struct remembered_write *known = (const void *)job->write_ids.data;

	for (size_t i = 0; i < job->write_ids.len / sizeof(*known); i++)
		if (memcmp(known[i].id, write->id, sizeof(write->id)) == 0)
			return &known[i];
	return NULL;
}

static void queue_write(struct codex_job *job, const cJSON *request_id, struct buf *data,
			const struct remembered_write *hashes)
{
	struct pending_write **end = &job->writes;

	if (job->write_ids.len == REMEMBERED_WRITES * sizeof(*hashes))
		buf_consume(&job->write_ids, sizeof(*hashes));
	buf_add(&job->write_ids, hashes, sizeof(*hashes));
	while (*end)
		end = &(*end)->next;
	*end = xmalloc(sizeof(**end));
	**end = (struct pending_write){ NULL, cJSON_Duplicate(request_id, false), *data };
	*data = (struct buf){ 0 };
	job->waiting++;
	feed_input(job);
}

bool codex_job_write(struct codex_job *job, const cJSON *request_id, struct params *params)
{
	AUTO(buf_release) struct buf data = { 0 };
	struct remembered_write hashes;

	if (job->start_id || !takes_input(job)) {
		reply_write_status(job->ws, request_id, job->start_id ? "starting" : "stdinClosed");
		return true;
	}

	const char *write_id = params_name(params, "writeId", CODEX_MAX_NAME);

	params_base64(params, "chunk", &data);
	if (params->failed || data.len > EXEC_MAX_STDIN)
		return params_fault(params, "chunk", "hold at most %zu bytes", EXEC_MAX_STDIN);
	crypto_generichash(hashes.id, sizeof(hashes.id), (const void *)write_id, strlen(write_id),
			   NULL, 0);
	crypto_generichash(hashes.data, sizeof(hashes.data), (const void *)buf_str(&data), data.len,
			   NULL, 0);

	const struct remembered_write *earlier = recall(job, &hashes);

	if (earlier && memcmp(earlier, &hashes, sizeof(hashes)) != 0)
		return params_fault(params, "writeId", "not be used again for other bytes");
	if (earlier)
		reply_write_status(job->ws, request_id, "accepted");
	else if (has_room_to_wait(job, request_id))
		queue_write(job, request_id, &data, &hashes);
	return true;
}

static cJSON *about(const struct codex_job *job)
{
	cJSON *object = cJSON_CreateObject();

	json_add_string(object, "processId", job->id);
	return object;
}

static void report_start(struct codex_job *job)
{
	AUTO(cJSON_Delete) cJSON *request_id = take_ptr(&job->start_id);
	cJSON *result = about(job);

	json_add_string(result, "sandboxType", "none");
	rpc_reply(job->ws, request_id, result);
}

static void report_output(struct codex_job *job, const struct process_event *event,
			  uint64_t arrival)
{
	const char *stream = event->type == PROCESS_STDERR ? "stderr" : "stdout";
	const struct chunk head = {
		.seq = job->next_seq++,
		.arrival = arrival,
		.stream = job->tty ? "pty" : stream,
		.len = event->len,
	};
	cJSON *params = about(job);

	history_add(&job->history, &head, event->data);
	chunk_to_json(params, job->history.newest);
	rpc_notify(job->ws, "process/output", params);
}

static void report_exit(struct codex_job *job, int exit_code)
{
	cJSON *exited = about(job), *closed = about(job);

	job->exit_code = exit_code;
	json_add_int(exited, "seq", job->next_seq++);
	json_add_int(exited, "exitCode", exit_code);
	json_add_bool(exited, "sandboxDenied", false);
	rpc_notify(job->ws, "process/exited", exited);
	json_add_int(closed, "seq", job->next_seq++);
	rpc_notify(job->ws, "process/closed", closed);
}

static void report_end(struct codex_job *job, const struct process_event *event)
{
	const struct process_result *result = &event->result;

	if (event->type == PROCESS_EXITED) {
		report_exit(job, result->signal ? 128 + result->signal : result->exit_code);
	} else {
		job->failure = xstrdup(event->error->message);
		job->stillborn = job->start_id != NULL;
		if (job->stillborn)
			rpc_fail(job->ws, job->start_id, event->error);
		else
			report_exit(job, EXIT_BACKEND_FAILED);
	}
	buf_release(&job->write_ids);
	process_free(take_ptr(&job->process));
}

static unsigned wants_of(const struct codex_job *job)
{
	return (websocket_congested(job->ws) ? 0 : WANT_OUTPUT) |
	       (job->writes ? WANT_STDIN_ROOM : 0);
}

bool codex_job_run(struct codex_job *job, uint64_t *arrivals)
{
	struct process_event event;
	int turn = EVENTS_PER_TURN;

	for (; turn && job->process && process_next(job->process, wants_of(job), &event); turn--) {
		if (event.type == PROCESS_STARTED)
			report_start(job);
		else if (event.type == PROCESS_STDIN_CLOSED)
			job->stdin_open = false;
		else if (event.type == PROCESS_STDOUT || event.type == PROCESS_STDERR)
			report_output(job, &event, ++*arrivals);
		else
			report_end(job, &event);
	}
	feed_input(job);
	answer_due_reads(job);
	return !turn;
}

int64_t codex_job_poll_setup(struct codex_job *job, struct pollfd *fds)
{
	int64_t deadline = NO_DEADLINE;

	if (job->process)
		deadline = process_poll_setup(job->process, wants_of(job), fds);
	for (const struct pending_read *read = job->reads; read; read = read->next)
		if (!websocket_congested(job->ws))
			deadline = MIN(deadline, is_due(job, read) ? 0 : read->deadline);
	return deadline;
}
