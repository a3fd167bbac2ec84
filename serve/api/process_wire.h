/* The messages of /esq/v1/process that both of its ends must agree on (docs/serve.md). No I/O. */
#ifndef ESQ_SERVE_API_PROCESS_WIRE_H
#define ESQ_SERVE_API_PROCESS_WIRE_H

#include "serve/http/websocket.h"
#include "util/strlist.h"
#include "vm/guest/process.h"

#define PROCESS_ROUTE "/esq/v1/process"
#define WIRE_MAX_MESSAGE (16 * MIB)

/* With flow control, how much of a stream may be on its way before its reader gives credit. */
#define WIRE_WINDOW (512 * KIB)

/* The first byte of a binary frame. */
enum wire_stream {
	WIRE_STDIN,
	WIRE_STDOUT,
	WIRE_STDERR,
	WIRE_STREAMS,
};

void wire_send_data(struct websocket *ws, enum wire_stream stream, const void *data, size_t len);

/* Adds len to *owed, and gives that back to the sender as credit once it is worth a message. */
void wire_give_credit(struct websocket *ws, enum wire_stream stream, size_t *owed, size_t len);

/* A spec, and the strings that it points to. */
struct wire_spec {
	struct process_spec spec;
	struct strlist argv, env, others;
	bool flow_control;
};

void wire_spec_to_json(cJSON *message, const struct process_spec *spec);

/* Fills a zeroed wire_spec, which must be released even after a failure. */
bool wire_spec_parse(struct wire_spec *wire, const cJSON *message, struct err *err);
void wire_spec_release(struct wire_spec *wire);
#define auto_wire_spec_release wire_spec_release

/* PROCESS_FAILED as the fields of an `error` message, and back. */
void wire_failure_to_json(cJSON *message, const struct process_event *event);
enum process_failure wire_failure_parse(const cJSON *message, struct err *err);

#endif
