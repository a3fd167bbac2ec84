/* The Connect protocol with JSON messages, in which E2B's SDKs call into a sandbox. No I/O. */
#ifndef ESQ_SERVE_GATEWAY_ENVD_CONNECT_H
#define ESQ_SERVE_GATEWAY_ENVD_CONNECT_H

#include "serve/http/access.h"
#include "util/json.h"

#define CONNECT_UNARY_TYPE "application/json"
#define CONNECT_STREAM_TYPE "application/connect+json"

/*
 * The message in the body of a unary call, and the one frame in that of a call that is answered by
 * a stream. Each is an object, which the caller frees.
 */
cJSON *connect_read_unary(const struct headers *headers, const struct buf *body, struct err *err);
cJSON *connect_read_framed(const struct headers *headers, const struct buf *body, struct err *err);

/*
 * For a client's stream: checks its head, and takes each frame off the front of what has come.
 * *message is NULL until a frame is whole.
 */
bool connect_check_stream(const struct headers *headers, struct err *err);
bool connect_take_message(struct buf *in, size_t max_bytes, cJSON **message, struct err *err);

/* Appends a frame, and frees the message. */
void connect_add_message(struct buf *out, cJSON *message);

/* For JSON that the caller appends itself, between the two calls. */
size_t connect_begin_frame(struct buf *out);
void connect_finish_frame(struct buf *out, size_t begun);

/* Appends the frame that every stream ends with. code is NULL for success. */
void connect_add_end(struct buf *out, const char *code, const char *message);

struct connect_timers {
	int64_t timeout_ms; /* 0 for none */
	int64_t keepalive_ms; /* the longest that a stream may be silent */
};

bool connect_read_timers(const struct headers *headers, struct connect_timers *timers,
			 struct err *err);

/* Sets *user to the name in Basic authorization, which the caller frees, or to NULL for none. */
bool connect_read_user(const struct headers *headers, char **user, struct err *err);

/* Such as "not_found". ERR_FORBIDDEN is "unauthenticated", which E2B says of an unknown user. */
const char *connect_code(const struct err *err);

/* The HTTP status with which a unary call fails with that code. */
unsigned connect_status(const char *code);

#endif
