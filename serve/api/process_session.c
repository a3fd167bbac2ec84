/* The owner's end of /esq/v1/process: all of vm/guest/process.h, with data in binary frames. */
#include "sandbox/owner.h"
#include "sandbox/presence.h"
#include "serve/api/process_wire.h"
#include "serve/api/routes.h"
#include "serve/api/session.h"
#include "util/text.h"
#include "vm/guest/result.h"
#include "vm/queue.h"

struct process_session {
	struct session base;
	bool flow_control;
	int64_t credit[WIRE_STREAMS]; /* a chunk may overdraw it */
	size_t input_owed;
};

static void update_wants(struct process_session *state)
{
	if (state->flow_control)
		state->base.wants = (state->credit[WIRE_STDOUT] > 0 ? WANT_STDOUT : 0) |
				    (state->credit[WIRE_STDERR] > 0 ? WANT_STDERR : 0);
}

static bool start_process(struct session *session, const cJSON *message, struct err *err)
{
	struct process_session *state = (struct process_session *)session;
	AUTO(wire_spec_release) struct wire_spec wire = { 0 };

	if (!wire_spec_parse(&wire, message, err))
		return false;
	state->flow_control = wire.flow_control;
	state->credit[WIRE_STDOUT] = state->credit[WIRE_STDERR] = WIRE_WINDOW;
	session->input_closed = !process_takes_input(&wire.spec);
	if (process_starts_job(&wire.spec))
		presence_mark(server_owner(session->request->server)->dir, MARK_DETACHED);
	session->process = vm_spawn(session->request->lease.vm, &wire.spec, err);
	session->spawn_failed = !session->process;
	if (session->process && process_was_queued(session->process))
		message_send(session->ws, message_new("queued"));
	return !session->spawn_failed;
}

static bool take_text(struct session *session, const char *type, const cJSON *message,
		      struct err *err)
{
	struct process_session *state = (struct process_session *)session;
	int64_t stream, bytes, signal, rows, columns;
	bool has_stream = json_int(json_get(message, "stream"), WIRE_STDOUT, WIRE_STDERR, &stream);

	if (streq(type, "stdin_eof")) {
		session->input_ended = true;
	} else if (streq(type, "credit") && has_stream &&
		   json_int(json_get(message, "bytes"), 0,
			    (int64_t)WIRE_WINDOW - state->credit[stream], &bytes)) {
		state->credit[stream] += bytes;
		update_wants(state);
	} else if (streq(type, "close") && has_stream) {
		process_close_output(session->process,
				     stream == WIRE_STDOUT ? PROCESS_STDOUT : PROCESS_STDERR);
	} else if (streq(type, "signal") && json_int(json_get(message, "signal"), 1, 64, &signal)) {
		process_signal(session->process, (enum guest_signal)signal);
	} else if (streq(type, "resize") &&
		   json_int(json_get(message, "rows"), 0, UINT16_MAX, &rows) &&
		   json_int(json_get(message, "columns"), 0, UINT16_MAX, &columns)) {
		process_resize(session->process, (unsigned)rows, (unsigned)columns);
	} else {
		return err_set(err, ERR_INVALID, "unknown or malformed message '%.64s'", type);
	}
	return true;
}

static bool take_input(struct session *session, const char *data, size_t len, struct err *err)
{
	if (!len || data[0] != WIRE_STDIN)
		return err_set(err, ERR_INVALID, "a binary frame must start with the byte 0");
	if (!session->input_ended && !session->input_closed)
		buf_add(&session->input, data + 1, len - 1);
	return true;
}

static void credit_input(struct session *session, size_t len)
{
	struct process_session *state = (struct process_session *)session;

	if (state->flow_control)
		wire_give_credit(session->ws, WIRE_STDIN, &state->input_owed, len);
}

static void send_output(struct process_session *state, const struct process_event *event)
{
	enum wire_stream stream = event->type == PROCESS_STDOUT ? WIRE_STDOUT : WIRE_STDERR;

	wire_send_data(state->base.ws, stream, event->data, event->len);
	state->credit[stream] -= (int64_t)event->len;
	update_wants(state);
}

static void send_event(struct session *session, const struct process_event *event)
{
	static const char *const types[] = {
		[PROCESS_STARTED] = "started",
		[PROCESS_STDIN_CLOSED] = "stdin_closed",
		[PROCESS_EXITED] = "exit",
		[PROCESS_FAILED] = "error",
	};

	if (event->type == PROCESS_STDOUT || event->type == PROCESS_STDERR) {
		send_output((struct process_session *)session, event);
		return;
	}

	cJSON *message = message_new(types[event->type]);

	if (event->job_pid) {
		json_add_int(message, "pid", event->job_pid);
		json_add_bool(message, "tty", event->job_has_tty);
	}
	if (event->type == PROCESS_EXITED)
		process_result_to_json(message, &event->result);
	if (event->type == PROCESS_FAILED)
		wire_failure_to_json(message, event);
	session_send(session, message);
}

static enum close_code run_process(struct request *request, struct websocket *ws)
{
	static const struct dialect dialect = {
		.start = start_process,
		.text = take_text,
		.binary = take_input,
		.input_taken = credit_input,
		.event = send_event,
	};
	struct process_session state = { .base = { .request = request, .ws = ws } };

	return session_run(&state.base, &dialect);
}

bool route_process(struct request *request, struct err *err)
{
	return reply_websocket(request, run_process, WIRE_MAX_MESSAGE, err);
}
