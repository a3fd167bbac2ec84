/*
 * The loop that carries one command over a WebSocket. /exec/ws and /esq/v1/process share it, and
 * differ in their messages, which a dialect reads and writes.
 */
#ifndef ESQ_SERVE_API_SESSION_H
#define ESQ_SERVE_API_SESSION_H

#include "serve/http/request.h"

struct session {
	struct request *request;
	struct websocket *ws;
	struct process *process; /* NULL until the dialect has started it */
	bool started;
	struct buf input; /* waiting for the command to take it */
	bool input_ended; /* EOF follows that input */
	bool input_closed; /* the command got EOF, or closed its input */
	unsigned wants; /* the streams that the client has room for */
	bool hold_client; /* the dialect can take no more messages for now */
	bool spawn_failed;
};

/* A dialect embeds struct session first in its own state. False ends the session with err. */
struct dialect {
	bool (*start)(struct session *session, const cJSON *message, struct err *err);
	bool (*text)(struct session *session, const char *type, const cJSON *message,
		     struct err *err);
	bool (*binary)(struct session *session, const char *data, size_t len, struct err *err);

	/* The command took len more bytes of input, which may be none. */
	void (*input_taken)(struct session *session, size_t len);

	/* PROCESS_STDIN_CLOSED comes at most once, for the client's EOF as well. */
	void (*event)(struct session *session, const struct process_event *event);
};

/* Needs request and ws filled in. Kills the command if it is still running at the end. */
enum close_code session_run(struct session *session, const struct dialect *dialect);

/* An object with that type, and a way to send and free it. */
cJSON *message_new(const char *type);
void message_send(struct websocket *ws, cJSON *message);

/*
 * Sends and frees a message that may be an error. With noDetail in the query it leaves out the
 * detail, in which QEMU may name the host's files.
 */
void session_send(const struct session *session, cJSON *message);

#endif
