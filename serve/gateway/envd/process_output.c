/* Start and Connect, which answer with a stream of a job's output and its end. */
#include "serve/gateway/call.h"
#include "serve/gateway/envd/connect.h"
#include "serve/gateway/envd/job_action.h"
#include "serve/gateway/envd/process.h"
#include "serve/gateway/ready.h"
#include "util/clock.h"
#include "util/text.h"

/* The guest ends a command on time, and says so. The stream ends by itself only if it is silent. */
#define GUEST_SILENCE_MS 2000

struct output {
	struct action action;
	bool is_starter, is_silent, is_over;
	struct buf frames; /* not sent yet */
};

static void free_output(void *state)
{
	struct output *output = state;

	action_release(&output->action);
	buf_release(&output->frames);
	free(output);
}

static cJSON *new_event(const char *name, cJSON **fields)
{
	cJSON *message = cJSON_CreateObject();

	*fields = json_add_object(json_add_object(message, "event"), name);
	return message;
}

static void add_data(struct output *output, const struct process_event *event)
{
	const char *stream = event->type == PROCESS_STDOUT ? "stdout" : "stderr";
	size_t begun = connect_begin_frame(&output->frames);

	buf_printf(&output->frames, "{\"event\":{\"data\":{\"%s\":\"",
		   output->action.tty ? "pty" : stream);
	base64_encode(&output->frames, event->data, event->len);
	buf_add_str(&output->frames, "\"}}}");
	connect_finish_frame(&output->frames, begun);
}

static void end_stream(struct output *output, const struct err *failure)
{
	AUTO(free) char *text = failure ? call_error_text(failure) : NULL;

	connect_add_end(&output->frames, failure ? connect_code(failure) : NULL, text);
	output->is_over = true;
	action_release(&output->action);
}

/* A signal gives the status that a shell would, where E2B gives -1 for all. */
static void add_result(struct output *output, const struct process_result *result)
{
	struct err late = { 0 };

	if (result->timed_out && output->is_starter) {
		err_set(&late, ERR_TIMEOUT, "the command timed out, and was killed");
		end_stream(output, &late);
		return;
	}

	AUTO(free) char *status = result->signal ? xasprintf("signal: %d", result->signal)
						 : xasprintf("exit status %d", result->exit_code);
	cJSON *end, *message = new_event("end", &end);

	json_add_int(end, "exitCode", result->signal ? 128 + result->signal : result->exit_code);
	json_add_bool(end, "exited", !result->signal);
	json_add_string(end, "status", status);
	if (result->exit_code)
		json_add_string(end, "error", status);
	connect_add_message(&output->frames, message);
	end_stream(output, NULL);
}

static void take_events(struct output *output, size_t enough)
{
	struct process_event event;
	struct err err = { 0 };

	while (!output->is_over && output->frames.len < enough &&
	       process_next(output->action.process, WANT_OUTPUT, &event)) {
		if (event.type == PROCESS_STDOUT || event.type == PROCESS_STDERR) {
			add_data(output, &event);
			output->is_silent = false;
		} else if (event.type == PROCESS_EXITED) {
			add_result(output, &event.result);
		} else if (event.type == PROCESS_FAILED) {
			action_lost(&output->action, &event, &err);
			end_stream(output, &err);
		}
	}
}

static void await_frames(struct output *output, size_t enough)
{
	struct action *action = &output->action;
	int64_t keepalive_at = now_ms() + action->keepalive_ms;
	struct err err = { 0 };
	cJSON *nothing;

	if (output->is_starter && !output->is_silent)
		action->deadline = MAX(action->deadline, now_ms() + GUEST_SILENCE_MS);
	output->is_silent = true;
	if (now_ms() < action->deadline)
		take_events(output, enough);
	while (!output->frames.len) {
		if (now_ms() >= keepalive_at)
			connect_add_message(&output->frames, new_event("keepalive", &nothing));
		else if (action_wait(action, WANT_OUTPUT, keepalive_at, &err))
			take_events(output, enough);
		else
			end_stream(output, &err);
	}
}

static ssize_t send_frames(struct request *request, char *data, size_t max)
{
	struct output *output = call_of(request)->state;

	if (!output->frames.len && !output->is_over)
		await_frames(output, max);

	size_t len = MIN(max, output->frames.len);

	memcpy(data, buf_str(&output->frames), len);
	buf_consume(&output->frames, len);
	return (ssize_t)len;
}

static bool stream_output(struct request *request, const struct process_spec *spec, struct err *err)
{
	struct call *call = call_of(request);
	struct output *output = xcalloc(1, sizeof(*output));

	call->state = output;
	call->free_state = free_output;
	output->is_starter = spec->action == JOB_RUN;
	if (!action_begin(&output->action, request, *spec, err))
		return false;

	cJSON *start, *message = new_event("start", &start);

	json_add_int(start, "pid", output->action.pid);
	connect_add_message(&output->frames, message);
	if (output->is_starter && output->action.deadline != NO_DEADLINE)
		output->action.deadline += GUEST_SILENCE_MS;
	return reply_stream(request, CONNECT_STREAM_TYPE, -1, send_frames);
}

bool process_route_start(struct request *request, struct err *err)
{
	const struct sandbox_record *record = &call_of(request)->record;
	AUTO(cJSON_Delete) cJSON *message = read_process_call(request, true, err);
	AUTO(start_request_release) struct start_request start = { 0 };
	AUTO(free) char *user = NULL;

	strlist_add_all(&start.env, strlist_vector(&record->env));
	if (!message || !start_request_parse(&start, message, record->workdir, err) ||
	    !connect_read_user(&request->headers, &user, err))
		return false;
	buf_release(&request->body);
	ready_note_command(record->template_id, start.spec.argv);
	start.spec.user = user ? user : record->user;
	return stream_output(request, &start.spec, err);
}

bool process_route_connect(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *message = read_process_call(request, true, err);
	AUTO(free) char *job = message ? read_job_name(message, err) : NULL;

	return job &&
	       stream_output(request, &(struct process_spec){ .action = JOB_LISTEN, .job = job },
			     err);
}
