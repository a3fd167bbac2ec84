#include "serve/http/websocket.h"

#include <sodium.h>
#include <string.h>
#include <sys/socket.h>
#include <wslay/wslay.h>

#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"

#define READ_SIZE (128 * KIB)
#define CONGESTED_BYTES (256 * KIB)
#define PROBE_INTERVAL_MS 1000
#define HANG_UP_WAIT_MS 60000
#define HURRIED_WAIT_MS 500

struct websocket {
	wslay_event_context_ptr wslay;
	wslay_frame_context_ptr framer; /* for data, of which wslay would queue a copy */
	bool masks;
	int socket;
	struct buf received; /* not yet given to wslay, which would read 4 KiB at a time */
	struct buf inbox; /* whole messages, each after a struct inbox_entry */
	size_t lent; /* the part of the inbox that the caller is looking at */
	struct buf unsent;
	size_t max_unsent; /* past this we stop reading, or pongs and replies would pile up */
	bool may_read; /* one read per websocket_next, so that a flood cannot hold the thread */
	bool read_ended;
	bool write_failed;
	bool was_congested;
	int64_t probe_at;
};

struct inbox_entry {
	size_t len;
	size_t binary;
};

static bool is_transient(int error)
{
	return error == EAGAIN || error == EINTR;
}

static void read_socket(struct websocket *ws)
{
	ssize_t got = recv(ws->socket, buf_reserve(&ws->received, READ_SIZE), READ_SIZE, 0);

	buf_commit(&ws->received, got > 0 ? (size_t)got : 0);
	if (got == 0 || (got < 0 && !is_transient(errno)))
		ws->read_ended = true;
}

static ssize_t give_bytes(wslay_event_context_ptr wslay, uint8_t *to, size_t len, int flags,
			  void *context)
{
	struct websocket *ws = context;

	(void)flags;
	if (!ws->received.len && !ws->inbox.len && ws->may_read) {
		ws->may_read = false;
		read_socket(ws);
	}
	if (!ws->received.len || ws->inbox.len) {
		wslay_event_set_error(wslay, WSLAY_ERR_WOULDBLOCK);
		return -1;
	}
	len = MIN(len, ws->received.len);
	memcpy(to, ws->received.data, len);
	buf_consume(&ws->received, len);
	return (ssize_t)len;
}

/* Taking everything at once also keeps wslay from sending a close frame ahead of queued data. */
static ssize_t take_bytes(wslay_event_context_ptr wslay, const uint8_t *from, size_t len, int flags,
			  void *context)
{
	struct websocket *ws = context;

	(void)wslay;
	(void)flags;
	if (!ws->write_failed)
		buf_add(&ws->unsent, from, len);
	return (ssize_t)len;
}

static int make_mask(wslay_event_context_ptr wslay, uint8_t *mask, size_t len, void *context)
{
	(void)wslay;
	(void)context;
	randombytes_buf(mask, len);
	return 0;
}

static ssize_t take_framed_bytes(const uint8_t *from, size_t len, int flags, void *context)
{
	return take_bytes(NULL, from, len, flags, context);
}

static int make_frame_mask(uint8_t *mask, size_t len, void *context)
{
	return make_mask(NULL, mask, len, context);
}

static void store_message(wslay_event_context_ptr wslay,
			  const struct wslay_event_on_msg_recv_arg *message, void *context)
{
	struct websocket *ws = context;
	struct inbox_entry entry = { message->msg_length, message->opcode == WSLAY_BINARY_FRAME };

	(void)wslay;
	if (wslay_is_ctrl_frame(message->opcode))
		return;
	buf_add(&ws->inbox, &entry, sizeof(entry));
	if (entry.len)
		buf_add(&ws->inbox, message->msg, entry.len);
}

struct websocket *websocket_new(int socket, enum websocket_role role, size_t max_message,
				const void *early, size_t early_len)
{
	static const struct wslay_event_callbacks callbacks = {
		.recv_callback = give_bytes,
		.send_callback = take_bytes,
		.genmask_callback = make_mask,
		.on_msg_recv_callback = store_message,
	};
	static const struct wslay_frame_callbacks frame_callbacks = {
		.send_callback = take_framed_bytes,
		.genmask_callback = make_frame_mask,
	};
	struct websocket *ws = xcalloc(1, sizeof(*ws));
	int failed = role == WEBSOCKET_SERVER
			     ? wslay_event_context_server_init(&ws->wslay, &callbacks, ws)
			     : wslay_event_context_client_init(&ws->wslay, &callbacks, ws);

	if (failed || wslay_frame_context_init(&ws->framer, &frame_callbacks, ws))
		abort(); /* out of memory */
	wslay_event_config_set_max_recv_msg_length(ws->wslay, max_message);
	ws->socket = socket;
	ws->masks = role == WEBSOCKET_CLIENT;
	ws->max_unsent = role == WEBSOCKET_SERVER ? max_message + MIB : SIZE_MAX;
	set_nonblocking(socket);
	if (early_len)
		buf_add(&ws->received, early, early_len);
	return ws;
}

void websocket_free(struct websocket *ws)
{
	if (!ws)
		return;
	wslay_event_context_free(ws->wslay);
	wslay_frame_context_free(ws->framer);
	buf_release(&ws->received);
	buf_release(&ws->inbox);
	buf_release(&ws->unsent);
	free(ws);
}

static bool takes_input(const struct websocket *ws)
{
	return !ws->read_ended && ws->unsent.len <= ws->max_unsent;
}

bool websocket_next(struct websocket *ws, struct websocket_message *message)
{
	struct inbox_entry entry;

	if (ws->lent)
		buf_consume(&ws->inbox, ws->lent);
	ws->lent = 0;
	if (!ws->inbox.len && takes_input(ws)) {
		ws->may_read = true;
		if (wslay_event_recv(ws->wslay) != 0 || !wslay_event_get_read_enabled(ws->wslay))
			ws->read_ended = true;
		wslay_event_send(ws->wslay);
	}
	if (!ws->inbox.len)
		return false;
	memcpy(&entry, ws->inbox.data, sizeof(entry));
	*message = (struct websocket_message){ entry.binary, ws->inbox.data + sizeof(entry),
					       entry.len };
	ws->lent = sizeof(entry) + entry.len;
	return true;
}

bool websocket_ended(const struct websocket *ws)
{
	return ws->read_ended;
}

static void queue_frame(struct websocket *ws, uint8_t opcode, const void *data, size_t len)
{
	wslay_event_queue_msg(ws->wslay, &(struct wslay_event_msg){ opcode, data, len });
	wslay_event_send(ws->wslay);
	ws->was_congested |= websocket_congested(ws);
}

void websocket_send_text(struct websocket *ws, const void *data, size_t len)
{
	queue_frame(ws, WSLAY_TEXT_FRAME, data, len);
}

void websocket_send_tagged(struct websocket *ws, uint8_t tag, const void *data, size_t len)
{
	struct wslay_frame_iocb frame = {
		.fin = 1,
		.opcode = WSLAY_BINARY_FRAME,
		.payload_length = 1 + len,
		.mask = ws->masks,
		.data = &tag,
		.data_length = 1,
	};

	if (wslay_event_get_close_sent(ws->wslay))
		return;
	wslay_frame_send(ws->framer, &frame);
	frame.data = data;
	frame.data_length = len;
	if (len)
		wslay_frame_send(ws->framer, &frame);
	ws->was_congested |= websocket_congested(ws);
}

void websocket_send_json(struct websocket *ws, const cJSON *value)
{
	AUTO(buf_release) struct buf text = { 0 };

	json_print(&text, value);
	websocket_send_text(ws, text.data, text.len);
}

void websocket_flush(struct websocket *ws)
{
	while (ws->unsent.len) {
		ssize_t sent = send(ws->socket, ws->unsent.data, ws->unsent.len, MSG_NOSIGNAL);

		if (sent < 0 && is_transient(errno))
			return;
		ws->write_failed = sent < 0;
		buf_consume(&ws->unsent, sent < 0 ? ws->unsent.len : (size_t)sent);
	}
}

bool websocket_congested(const struct websocket *ws)
{
	return ws->unsent.len >= CONGESTED_BYTES;
}

/* A TCP peer's goodbye waits behind the data that we are not reading; a ping draws a reset. */
static void probe_peer(struct websocket *ws)
{
	struct pollfd hangup = { ws->socket, os_poll_hangup };

	if (os_poll(&hangup, 1, 0) > 0)
		ws->read_ended = true;
	if (ws->probe_at > now_ms())
		return;
	if (ws->probe_at && !ws->unsent.len)
		queue_frame(ws, WSLAY_PING, "", 0);
	ws->probe_at = now_ms() + PROBE_INTERVAL_MS;
}

int64_t websocket_poll_setup(struct websocket *ws, bool reading, struct pollfd *fd)
{
	bool ended_before = ws->read_ended;

	websocket_flush(ws);
	reading = reading && takes_input(ws);
	if (reading)
		ws->probe_at = 0;
	else
		probe_peer(ws);
	*fd = (struct pollfd){
		.fd = ended_before ? -1 : ws->socket,
		.events = (short)((reading ? POLLIN : os_poll_hangup) |
				  (ws->unsent.len ? POLLOUT : 0)),
	};

	/* The caller may have held work back for a congestion that this flush has cleared. */
	bool relieved = ws->was_congested && !websocket_congested(ws);

	ws->was_congested = websocket_congested(ws);
	if (relieved || (reading && (ws->received.len || ws->inbox.len > ws->lent)))
		return 0;
	return reading || ended_before ? NO_DEADLINE : ws->probe_at;
}

/* Closing a socket with unread input resets it, which would discard our last messages. */
void websocket_finish(struct websocket *ws, enum close_code code, int hurry_fd)
{
	int64_t deadline = NO_DEADLINE;
	bool shut = false;

	wslay_event_queue_close(ws->wslay, (uint16_t)code, NULL, 0);
	wslay_event_send(ws->wslay);
	ws->read_ended = false;
	while (!ws->read_ended && !ws->write_failed && now_ms() < deadline) {
		websocket_flush(ws);
		if (!ws->unsent.len && !shut) {
			shutdown(ws->socket, SHUT_WR);
			shut = true;
			deadline = MIN(deadline, now_ms() + HANG_UP_WAIT_MS);
		}

		struct pollfd fds[] = { { ws->socket, shut ? POLLIN : POLLIN | POLLOUT },
					{ hurry_fd, POLLIN } };

		os_poll(fds, ARRAY_SIZE(fds), ms_until(deadline));
		if (fds[1].revents) {
			hurry_fd = -1;
			deadline = MIN(deadline, now_ms() + HURRIED_WAIT_MS);
		}
		read_socket(ws);
		buf_truncate(&ws->received, 0);
	}
}
