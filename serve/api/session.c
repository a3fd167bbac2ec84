#include "serve/api/session.h"

#include "sandbox/errors.h"
#include "util/clock.h"
#include "util/os.h"
#include "util/text.h"

#define START_WAIT_MS 10000
#define MAX_QUEUED_INPUT (4 * MIB)

/* The steps of the loop return this, or the code to close with. */
#define GO_ON ((enum close_code)0)

cJSON *message_new(const char *type)
{
	cJSON *message = cJSON_CreateObject();

	json_add_string(message, "type", type);
	return message;
}

void message_send(struct websocket *ws, cJSON *message)
{
	websocket_send_json(ws, message);
	cJSON_Delete(message);
}

static bool take_message(struct session *session, const struct dialect *dialect,
			 const struct websocket_message *raw, struct err *err)
{
	if (raw->binary && session->process && dialect->binary)
		return dialect->binary(session, raw->data, raw->len, err);
	if (raw->binary)
		return err_set(err, ERR_INVALID, "expected a text frame, not a binary one");

	AUTO(cJSON_Delete) cJSON *message = json_parse(raw->data, raw->len, err);
	const char *type = json_string(json_get(message, "type"));

	if (!message)
		return false;
	if (!type)
		return err_set(err, ERR_INVALID, "a message must be an object with a type");
	if (streq(type, "start") == (session->process != NULL))
		return err_set(err, ERR_INVALID, "the first message, and no other, must be start");
	if (session->process)
		return dialect->text(session, type, message, err);
	return dialect->start(session, message, err);
}

static bool takes_messages(const struct session *session)
{
	return session->input.len < MAX_QUEUED_INPUT && !session->hold_client;
}

static enum close_code take_messages(struct session *session, const struct dialect *dialect,
				     struct err *err)
{
	const int batch = 64;
	struct websocket_message raw;

	for (int i = 0; i < batch && takes_messages(session); i++) {
		if (!websocket_next(session->ws, &raw))
			break;
		if (!take_message(session, dialect, &raw, err))
			return session->spawn_failed ? CLOSE_FAILED : CLOSE_POLICY;
	}
	return websocket_ended(session->ws) ? CLOSE_NORMAL : GO_ON;
}

static void close_input(struct session *session, const struct dialect *dialect)
{
	buf_release(&session->input);
	if (session->input_closed)
		return;
	session->input_closed = true;
	dialect->event(session, &(struct process_event){ .type = PROCESS_STDIN_CLOSED });
}

static void feed_input(struct session *session, const struct dialect *dialect)
{
	struct buf *input = &session->input;
	size_t total = 0, taken;

	if (!session->started || session->input_closed)
		return;
	while (input->len && (taken = process_write(session->process, input->data, input->len))) {
		buf_consume(input, taken);
		total += taken;
	}
	dialect->input_taken(session, total);
	if (session->input_ended && !input->len) {
		process_end_stdin(session->process);
		close_input(session, dialect);
	}
}

static unsigned current_wants(const struct session *session)
{
	return (websocket_congested(session->ws) ? 0 : session->wants) |
	       (session->started && session->input.len ? WANT_STDIN_ROOM : 0);
}

static enum close_code take_events(struct session *session, const struct dialect *dialect)
{
	struct process_event event;

	feed_input(session, dialect);
	while (process_next(session->process, current_wants(session), &event)) {
		if (event.type == PROCESS_STDIN_CLOSED) {
			close_input(session, dialect);
			continue;
		}

		/* The client's EOF may still be on its way, and is owed its answer before this. */
		if (event.type == PROCESS_EXITED)
			close_input(session, dialect);
		dialect->event(session, &event);
		if (event.type == PROCESS_EXITED || event.type == PROCESS_FAILED)
			return event.type == PROCESS_EXITED ? CLOSE_NORMAL : CLOSE_FAILED;
		if (event.type == PROCESS_STARTED) {
			session->started = true;
			feed_input(session, dialect);
		}
	}
	return GO_ON;
}

static enum close_code await_work(struct session *session, int64_t start_by, struct err *err)
{
	struct pollfd fds[2 + PROCESS_POLL_FDS] = { { session->request->lease.revoked_fd,
						      POLLIN } };
	int64_t client_due = websocket_poll_setup(session->ws, takes_messages(session), &fds[1]);
	int64_t due = start_by;

	if (session->process) {
		due = process_poll_setup(session->process, current_wants(session), fds + 2);
	} else if (now_ms() >= start_by) {
		err_set(err, ERR_TIMEOUT, "no start message came in %d s", START_WAIT_MS / 1000);
		return CLOSE_POLICY;
	}
	os_poll(fds, session->process ? ARRAY_SIZE(fds) : 2, ms_until(MIN(due, client_due)));
	if (!fds[0].revents)
		return GO_ON;
	server_revocation(session->request->server, err);
	return CLOSE_GOING_AWAY;
}

void session_send(const struct session *session, cJSON *message)
{
	if (strlist_get_env(&session->request->query, "noDetail"))
		cJSON_DeleteItemFromObjectCaseSensitive(message, "detail");
	message_send(session->ws, message);
}

enum close_code session_run(struct session *session, const struct dialect *dialect)
{
	int64_t start_by = now_ms() + START_WAIT_MS;
	enum close_code code = GO_ON;
	struct err err = { 0 };

	session->wants = WANT_OUTPUT;
	while (code == GO_ON) {
		code = take_messages(session, dialect, &err);
		if (code == GO_ON && session->process)
			code = take_events(session, dialect);
		if (code == GO_ON)
			code = await_work(session, start_by, &err);
	}
	if (err.kind != ERR_NONE) {
		cJSON *message = message_new("error");

		error_to_json(message, &err);
		session_send(session, message);
	}
	process_free(session->process);
	buf_release(&session->input);
	return code;
}
