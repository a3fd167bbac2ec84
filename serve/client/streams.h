/* What a client does over WebSockets. */
#ifndef ESQ_SERVE_CLIENT_STREAMS_H
#define ESQ_SERVE_CLIENT_STREAMS_H

#include "sandbox/client.h"
#include "serve/http/websocket.h"
#include "vm/guest/process.h"

/* The caller frees the WebSocket and then closes *socket. */
struct websocket *client_websocket(const struct client *client, const char *path,
				   size_t max_message, int *socket, struct err *err);

/* Like vm_spawn, except that a refusal arrives as PROCESS_FAILED. Tasks cannot be started. */
struct process *client_spawn(const struct client *client, const struct process_spec *spec,
			     struct err *err);

#endif
