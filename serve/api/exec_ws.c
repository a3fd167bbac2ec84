/* /exec/ws: one command, streamed as JSON messages. */
#include <stdatomic.h>

#include "sandbox/errors.h"
#include "serve/api/exec_request.h"
#include "serve/api/routes.h"
#include "serve/api/session.h"
#include "util/text.h"
#include "vm/guest/result.h"

#define MAX_MESSAGE (256 * KIB)
#define MAX_UNACKNOWLEDGED 4096

/* A chunk of input is acknowledged once the command has taken `end` bytes in all. */
struct pending_ack {
	int64_t id;
	uint64_t end;
};

struct exec_session {
	struct session base;
	int64_t next_id;
	uint64_t queued, taken;
	struct buf acks; /* a queue of struct pending_ack */
};

static bool start_command(struct session *session, const cJSON *message, struct err *err)
{
	AUTO(exec_request_release) struct exec_request exec = { 0 };

	if (!exec_request_parse(&exec, message, EXEC_STREAMED, err))
		return false;
	session->input_ended = session->input_closed = !exec.pipe_stdin;
	session->process = exec_request_spawn(&exec, session->request->lease.vm, err);
	session->spawn_failed = !session->process;
	return !session->spawn_failed;
}

static bool queue_input(struct exec_session *exec, const cJSON *message, struct err *err)
{
	const char *data = json_string(json_get(message, "data"));
	AUTO(buf_release) struct buf chunk = { 0 };
	int64_t id;

	if (!json_int(json_get(message, "id"), exec->next_id, JSON_MAX_INT, &id))
		return err_set(err, ERR_INVALID, "id must be an integer above the one before");
	if (!data || !base64_decode(&chunk, data, strlen(data)) || chunk.len > EXEC_MAX_STDIN)
		return err_set(err, ERR_INVALID, "data must be padded base64 of at most %zu bytes",
			       EXEC_MAX_STDIN);
	exec->next_id = id + 1;

	/* The client could not have known: its chunk crossed our stdin_closed. */
	if (exec->base.input_closed)
		return true;
	buf_add(&exec->base.input, buf_str(&chunk), chunk.len);
	exec->queued += chunk.len;
	buf_add(&exec->acks, &(struct pending_ack){ id, exec->queued }, sizeof(struct pending_ack));
	exec->base.hold_client = exec->acks.len >= MAX_UNACKNOWLEDGED * sizeof(struct pending_ack);
	return true;
}

static bool take_text(struct session *session, const char *type, const cJSON *message,
		      struct err *err)
{
	bool is_chunk = streq(type, "stdin");
	const char *unknown = json_unknown_key(message, is_chunk ? STRINGS("type", "id", "data")
								 : STRINGS("type"));

	if (!is_chunk && !streq(type, "stdin_eof") && !streq(type, "cancel"))
		return err_set(err, ERR_INVALID, "unknown message type '%.64s'", type);
	if (unknown)
		return err_set(err, ERR_INVALID, "unknown field '%.64s'", unknown);
	if (streq(type, "cancel")) {
		process_signal(session->process, GUEST_SIGKILL);
		return true;
	}
	if (session->input_ended)
		return err_set(err, ERR_INVALID, "stdin is disabled or has ended");
	if (is_chunk)
		return queue_input((struct exec_session *)session, message, err);
	session->input_ended = true;
	return true;
}

static void acknowledge_input(struct session *session, size_t len)
{
	struct exec_session *exec = (struct exec_session *)session;
	struct pending_ack ack;

	exec->taken += len;
	while (exec->acks.len) {
		memcpy(&ack, exec->acks.data, sizeof(ack));
		if (ack.end > exec->taken)
			return;

		cJSON *message = message_new("stdin_ack");

		json_add_int(message, "id", ack.id);
		message_send(session->ws, message);
		buf_consume(&exec->acks, sizeof(ack));
		session->hold_client = false;
	}
}

/* Written directly, since base64 needs no escaping and this is the bulk of the traffic. */
static void send_output(struct websocket *ws, const char *stream, const struct process_event *event)
{
	AUTO(buf_release) struct buf text = { 0 };

	buf_printf(&text, "{\"type\":\"%s\",\"data\":\"", stream);
	base64_encode(&text, event->data, event->len);
	buf_add_str(&text, "\"}");
	websocket_send_text(ws, text.data, text.len);
}

static cJSON *started_message(void)
{
	static atomic_ullong commands;
	AUTO(free) char *id = xasprintf("p%llu", ++commands);
	cJSON *message = message_new("started");

	json_add_string(message, "processId", id);
	return message;
}

static void send_event(struct session *session, const struct process_event *event)
{
	cJSON *message = NULL;

	switch (event->type) {
	case PROCESS_STDOUT:
	case PROCESS_STDERR:
		send_output(session->ws, event->type == PROCESS_STDOUT ? "stdout" : "stderr",
			    event);
		return;
	case PROCESS_STARTED:
		message = started_message();
		break;
	case PROCESS_STDIN_CLOSED:
		session->hold_client = false;
		message = message_new("stdin_closed");
		break;
	case PROCESS_EXITED:
		message = message_new("exit");
		process_result_to_json(message, &event->result);
		break;
	case PROCESS_FAILED:
		message = message_new("error");
		error_to_json(message, event->error);
		break;
	}
	session_send(session, message);
}

static enum close_code run_command(struct request *request, struct websocket *ws)
{
	static const struct dialect dialect = {
		.start = start_command,
		.text = take_text,
		.input_taken = acknowledge_input,
		.event = send_event,
	};
	struct exec_session exec = { .base = { .request = request, .ws = ws } };
	enum close_code code = session_run(&exec.base, &dialect);

	buf_release(&exec.acks);
	return code;
}

bool route_exec_ws(struct request *request, struct err *err)
{
	return reply_websocket(request, run_command, MAX_MESSAGE, err);
}
