/* Either end of an open WebSocket. One thread at a time; only websocket_finish blocks. */
#ifndef ESQ_SERVE_HTTP_WEBSOCKET_H
#define ESQ_SERVE_HTTP_WEBSOCKET_H

#include <poll.h>

#include "util/json.h"

enum close_code {
	CLOSE_NORMAL = 1000,
	CLOSE_GOING_AWAY = 1001,
	CLOSE_POLICY = 1008,
	CLOSE_FAILED = 1011,
};

enum websocket_role {
	WEBSOCKET_SERVER,
	WEBSOCKET_CLIENT,
};

struct websocket_message {
	bool binary;
	const char *data; /* valid until the next websocket_next */
	size_t len;
};

struct websocket;

/* Borrows the socket. early is what was read past the handshake. A longer message closes it. */
struct websocket *websocket_new(int socket, enum websocket_role role, size_t max_message,
				const void *early, size_t early_len);
void websocket_free(struct websocket *ws);

/* False if no whole message has arrived. Answers pings. */
bool websocket_next(struct websocket *ws, struct websocket_message *message);

/* Whether the peer has left or broken the protocol. Earlier messages can still be taken. */
bool websocket_ended(const struct websocket *ws);

/*
 * These queue without a limit: stop producing while websocket_congested. A tagged message is a
 * binary one with that byte before the data.
 */
void websocket_send_text(struct websocket *ws, const void *data, size_t len);
void websocket_send_tagged(struct websocket *ws, uint8_t tag, const void *data, size_t len);
void websocket_send_json(struct websocket *ws, const cJSON *value);

/* Sends what the socket takes now. */
void websocket_flush(struct websocket *ws);

/* Whether the peer reads more slowly than we send. */
bool websocket_congested(const struct websocket *ws);

/*
 * Flushes, fills one poll entry and returns the deadline (util/clock.h) for the poll. With reading
 * false the peer is held back; websocket_ended still comes true if it leaves.
 */
int64_t websocket_poll_setup(struct websocket *ws, bool reading, struct pollfd *fd);

/*
 * Delivers what is queued and a close frame, however slowly the peer reads, and waits for it to
 * hang up. Gives up soon after hurry_fd becomes readable.
 */
void websocket_finish(struct websocket *ws, enum close_code code, int hurry_fd);

#endif
