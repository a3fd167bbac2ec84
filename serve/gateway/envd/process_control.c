/* The calls that list processes, and pass input, signals and sizes to one. */
#include "serve/client/jobs.h"
#include "serve/gateway/call.h"
#include "serve/gateway/envd/connect.h"
#include "serve/gateway/envd/job_action.h"
#include "serve/gateway/envd/process.h"
#include "util/clock.h"

/* A process that waits for a disk may outlast SIGKILL. */
#define KILL_WAIT_MS 5000

static bool reply_done(struct request *request)
{
	return reply_bytes(request, CONNECT_UNARY_TYPE, "{}", 2);
}

/* On the job that the message names. */
static bool begin(struct action *action, struct request *request, const cJSON *message,
		  struct process_spec spec, struct err *err)
{
	AUTO(free) char *job = read_job_name(message, err);

	spec.job = job;
	return job && action_begin(action, request, spec, err);
}

bool process_route_list(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *message = read_process_call(request, false, err);
	AUTO(cJSON_Delete) cJSON *jobs =
		message ? client_list_jobs(call_of(request)->client, err) : NULL;
	const cJSON *job;

	if (!jobs)
		return false;

	cJSON *reply = cJSON_CreateObject(), *processes = json_add_array(reply, "processes");

	cJSON_ArrayForEach(job, jobs)
		if (cJSON_IsTrue(json_get(job, "running")))
			json_add(processes, NULL, process_info_of_job(job));
	return reply_status(request, 200, reply);
}

/* So that a list after a kill lacks it. If it is not found, it has ended already. */
static void await_death(struct request *request, int pid)
{
	AUTO(free) char *job = xasprintf(JOB_BY_PID "%d", pid);
	struct process_spec spec = { .action = JOB_WAIT, .job = job, .timeout_ms = KILL_WAIT_MS };
	AUTO(action_release) struct action action = { 0 };
	struct err ignored = { 0 };

	if (action_begin(&action, request, spec, &ignored))
		action_finish(&action, &ignored);
}

bool process_route_send_signal(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *message = read_process_call(request, false, err);
	AUTO(action_release) struct action action = { 0 };
	struct process_spec spec = { .action = JOB_SIGNAL };

	if (!message || !read_signal(message, &spec.signal, err) ||
	    !begin(&action, request, message, spec, err))
		return false;
	if (spec.signal == GUEST_SIGKILL)
		await_death(request, action.pid);
	return reply_done(request);
}

bool process_route_update(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *message = read_process_call(request, false, err);
	AUTO(action_release) struct action action = { 0 };
	struct process_spec spec = { .action = JOB_RESIZE };

	if (!message || !read_terminal_size(message, &spec, err) ||
	    !begin(&action, request, message, spec, err))
		return false;
	if (!action.tty)
		return err_set(err, ERR_INVALID, "the process has no terminal to resize");
	return reply_done(request);
}

bool process_route_close_stdin(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *message = read_process_call(request, false, err);
	AUTO(action_release) struct action action = { 0 };
	struct process_spec spec = { .action = JOB_END_INPUT };

	if (!message)
		return false;

	/* It may be closed already. */
	if (!begin(&action, request, message, spec, err))
		return err->sys_errno == EPIPE && reply_done(request);
	if (action.tty) {
		err_set(err, ERR_INVALID, "the input of a terminal cannot be closed");
		return err_hint(err, "send Ctrl-D, the byte 4");
	}
	return action_finish(&action, err) && reply_done(request);
}

struct input {
	struct action action;
	struct buf frames; /* of StreamInput, until they are whole */
	bool is_refused; /* the process has closed its input, or ended */
};

static void free_input(void *state)
{
	struct input *input = state;

	action_release(&input->action);
	buf_release(&input->frames);
	free(input);
}

static struct input *new_input(struct request *request)
{
	struct call *call = call_of(request);

	call->free_state = free_input;
	return call->state = xcalloc(1, sizeof(struct input));
}

static bool begin_input(struct input *input, struct request *request, const cJSON *message,
			struct err *err)
{
	return begin(&input->action, request, message,
		     (struct process_spec){ .action = JOB_WRITE, .pipe_stdin = true }, err);
}

static bool take_news(struct input *input, struct err *err)
{
	struct process_event event;

	while (process_next(input->action.process, WANT_OUTPUT, &event)) {
		if (event.type == PROCESS_FAILED)
			return action_lost(&input->action, &event, err);
		input->is_refused = true;
	}
	return true;
}

/* Blocks while the process does not read. */
static bool write_input(struct input *input, struct buf *bytes, struct err *err)
{
	while (bytes->len) {
		if (!take_news(input, err))
			return false;
		if (input->is_refused)
			return err_set(err, ERR_CONFLICT, "the process takes no more input");
		buf_consume(bytes, process_write(input->action.process, bytes->data, bytes->len));
		if (bytes->len &&
		    !action_wait(&input->action, WANT_OUTPUT | WANT_STDIN_ROOM, NO_DEADLINE, err))
			return false;
	}
	return true;
}

/* Waits until the guest has it all, which keeps the order of one call's input and the next's. */
static bool finish_input(struct input *input, struct err *err)
{
	process_end_stdin(input->action.process);
	return action_finish(&input->action, err);
}

bool process_route_send_input(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *message = read_process_call(request, false, err);
	AUTO(buf_release) struct buf bytes = { 0 };
	struct input *input = new_input(request);

	return message && read_input(message, &bytes, err) &&
	       begin_input(input, request, message, err) && write_input(input, &bytes, err) &&
	       finish_input(input, err) && reply_done(request);
}

static bool take_event(struct request *request, const cJSON *event, struct err *err)
{
	struct input *input = call_of(request)->state;
	const cJSON *start = json_get(event, "start"), *data = json_get(event, "data");
	AUTO(buf_release) struct buf bytes = { 0 };

	if (start && !input->action.process)
		return begin_input(input, request, start, err);
	if (data && input->action.process)
		return read_input(data, &bytes, err) && write_input(input, &bytes, err);
	return json_get(event, "keepalive") ||
	       err_set(err, ERR_INVALID, "a stream of input is one start, and then data");
}

static bool finish_stream(struct request *request, struct err *err)
{
	struct input *input = call_of(request)->state;

	if (input->frames.len)
		return err_set(err, ERR_INVALID, "the stream ends within a frame");
	if (input->action.process && !finish_input(input, err))
		return false;
	connect_add_message(&input->frames, cJSON_CreateObject());
	connect_add_end(&input->frames, NULL, NULL);
	return reply_bytes(request, CONNECT_STREAM_TYPE, input->frames.data, input->frames.len);
}

static bool take_stream(struct request *request, const char *data, size_t len, struct err *err)
{
	struct input *input = call_of(request)->state;

	if (!len)
		return finish_stream(request, err);
	buf_add(&input->frames, data, len);
	for (;;) {
		AUTO(cJSON_Delete) cJSON *event = NULL;

		if (!connect_take_message(&input->frames, PROCESS_MESSAGE_MAX, &event, err))
			return false;
		if (!event)
			return true;
		if (!take_event(request, event, err))
			return false;
	}
}

bool process_route_stream_input(struct request *request, struct err *err)
{
	new_input(request);
	request->take_body = take_stream;
	return connect_check_stream(&request->headers, err);
}
