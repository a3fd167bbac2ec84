/* The envelope of Codex's exec-server protocol, which is JSON-RPC without its version member. */
#ifndef ESQ_SERVE_CODEX_RPC_H
#define ESQ_SERVE_CODEX_RPC_H

#include "serve/api/params.h"
#include "serve/http/websocket.h"

#define CODEX_MAX_MESSAGE (12 * MIB)
#define CODEX_MAX_NAME 256

enum rpc_code {
	RPC_NOT_READY = -32002,
	RPC_NOT_FOUND = -32004,
	RPC_BAD_REQUEST = -32600,
	RPC_UNKNOWN_METHOD = -32601,
	RPC_BAD_PARAMS = -32602,
	RPC_FAILED = -32603,
};

/* Points into the parsed message. */
struct rpc_request {
	const cJSON *id; /* NULL for a notification */
	const char *method;
	const cJSON *params; /* NULL if absent or null */
};

/* After a failure, id is still set if the message has a usable one. */
bool rpc_request_parse(struct rpc_request *request, const cJSON *message, struct err *err);

/* These free the result or params. A NULL id is sent as null. */
void rpc_reply(struct websocket *ws, const cJSON *id, cJSON *result);
void rpc_notify(struct websocket *ws, const char *method, cJSON *params);

void rpc_refuse(struct websocket *ws, const cJSON *id, enum rpc_code code, const struct err *err);

/* Refuses with the code, and the name, that go with the guest's error number in err. */
void rpc_fail(struct websocket *ws, const cJSON *id, const struct err *err);

#endif
