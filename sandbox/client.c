#include "sandbox/client.h"

#include <sodium.h>
#include <sys/socket.h>

#include "sandbox/errors.h"
#include "sandbox/owner.h"
#include "util/clock.h"
#include "util/text.h"

#define READ_SIZE (16 * KIB)
#define MAX_REPLY (256 * MIB)
#define MAX_REMOTE_REPLY (32 * MIB)

struct client *client_new(const char *owner_dir)
{
	struct client *client = xcalloc(1, sizeof(*client));

	client->dir = xstrdup(owner_dir);
	client->presence = -1;
	return client;
}

struct client *client_for_url(const char *url, struct err *err)
{
	AUTO(client_free) struct client *client = xcalloc(1, sizeof(*client));

	client->presence = -1;
	return loopback_parse(&client->address, url, err) ? take_ptr(&client) : NULL;
}

void client_free(struct client *client)
{
	if (!client)
		return;
	close_fd(&client->presence);
	free(client->dir);
	free(client->peer);
	free(client);
}

int client_connect(const struct client *client, struct err *err)
{
	if (client->dial)
		return client->dial(client, err);
	return client->dir ? owner_connect(client->dir, err)
			   : loopback_connect(&client->address, err);
}

static bool send_request(int socket, const struct buf *request, struct err *err)
{
	for (size_t done = 0; done < request->len;) {
		ssize_t sent =
			send(socket, request->data + done, request->len - done, MSG_NOSIGNAL);

		if (sent < 0 && errno != EINTR)
			return err_sys(err, errno, "cannot send a request to the sandbox");
		done += sent > 0 ? (size_t)sent : 0;
	}
	return true;
}

/* False at the end of the reply. */
static bool read_more(int socket, struct buf *reply)
{
	ssize_t got;

	do
		got = recv(socket, buf_reserve(reply, READ_SIZE), READ_SIZE, 0);
	while (got < 0 && errno == EINTR);
	buf_commit(reply, got > 0 ? (size_t)got : 0);
	return got > 0 && reply->len < MAX_REPLY;
}

/* Returns the status, or 0, and leaves in rest whatever came after the head. */
static unsigned exchange_heads(int socket, const struct buf *request, struct buf *rest,
			       struct err *err)
{
	const char *end;

	if (!send_request(socket, request, err))
		return 0;
	while (!(end = strstr(buf_str(rest), "\r\n\r\n"))) {
		if (!read_more(socket, rest)) {
			err_set(err, ERR_INTERRUPTED, "the sandbox stopped before it answered");
			return 0;
		}
	}

	const char *digits = skip_prefix(rest->data, "HTTP/1.1 ");
	unsigned status = digits ? (unsigned)strtoul(digits, NULL, 10) : 0;

	if (!status)
		err_set(err, ERR_FAILED, "the sandbox's answer is not HTTP");
	buf_consume(rest, (size_t)(end + 4 - rest->data));
	return status;
}

/* The owner never chunks a reply, and closes the connection after it because we ask it to. */
static cJSON *read_body(const struct client *client, int socket, unsigned status, struct buf *body,
			struct err *err)
{
	while (read_more(socket, body) && (!client->dial || body->len < MAX_REMOTE_REPLY))
		;

	AUTO(cJSON_Delete) cJSON *value = json_parse(buf_str(body), body->len, err);

	report_from_json(value);
	if (!value)
		err_set(err, ERR_FAILED, "cannot read the sandbox's answer (HTTP %u)", status);
	else if (status / 100 != 2)
		error_from_json(err, error_for_status(status), value);
	else
		return take_ptr(&value);
	return NULL;
}

cJSON *client_request(const struct client *client, const char *method, const char *path,
		      const cJSON *body, struct err *err)
{
	AUTO(close) int socket = client_connect(client, err);
	AUTO(buf_release) struct buf text = { 0 };
	AUTO(buf_release) struct buf request = { 0 };
	AUTO(buf_release) struct buf reply = { 0 };

	if (socket < 0)
		return NULL;
	if (body)
		json_print(&text, body);
	buf_printf(&request, "%s %s HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n", method,
		   path);

	/* Some servers refuse a GET that declares a body, even an empty one. */
	if (!streq(method, "GET"))
		buf_printf(&request, "Content-Type: application/json\r\nContent-Length: %zu\r\n",
			   text.len);
	buf_printf(&request, "\r\n%s", buf_str(&text));

	unsigned status = exchange_heads(socket, &request, &reply, err);

	return status ? read_body(client, socket, status, &reply, err) : NULL;
}

int client_upgrade(const struct client *client, const char *path, struct buf *rest, struct err *err)
{
	AUTO(close) int connection = client_connect(client, err);
	AUTO(buf_release) struct buf request = { 0 };
	unsigned char nonce[16];

	if (connection < 0)
		return -1;
	randombytes_buf(nonce, sizeof(nonce));
	buf_printf(&request,
		   "GET %s HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\n"
		   "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: ",
		   path);
	base64_encode(&request, nonce, sizeof(nonce));
	buf_add_str(&request, "\r\n\r\n");

	/* No cache sits on a local socket, so the accept key, which takes SHA-1, is not checked. */
	unsigned status = exchange_heads(connection, &request, rest, err);

	if (status == 101)
		return take_fd(&connection);
	if (status) {
		shutdown(connection, SHUT_WR);
		err_set(err, ERR_FAILED, "%s is not a WebSocket", path);
		cJSON_Delete(read_body(client, connection, status, rest, err));
	}
	return -1;
}

bool client_has_display(const struct client *client)
{
	AUTO(cJSON_Delete) cJSON *health =
		client->dir ? client_request(client, "GET", "/health", NULL, &(struct err){ 0 })
			    : NULL;

	return cJSON_IsTrue(json_get(health, "display"));
}

bool client_stop(const struct client *client, bool force, struct err *err)
{
	AUTO(close) int lock = owner_open_lock(client->dir);

	if (force && owner_cut_stop_short(client->dir) &&
	    owner_wait_for_end(lock, now_ms() + CLIENT_STOP_WAIT_MS))
		return true;

	struct err failure = { 0 };
	AUTO(cJSON_Delete) cJSON *reply = client_request(
		client, "POST", force ? "/esq/v1/stop?force=1" : "/esq/v1/stop", NULL, &failure);

	/* With no reply it may be ending already. */
	if (owner_wait_for_end(lock, now_ms() + (reply ? CLIENT_STOP_WAIT_MS : 2000)))
		return true;
	if (!reply) {
		*err = failure;
		return false;
	}
	err_set(err, ERR_TIMEOUT, "the sandbox is still running after %d s",
		CLIENT_STOP_WAIT_MS / 1000);
	if (!force)
		return err_hint(err, "pull the plug: esq stop --force%s%s", client->name ? " " : "",
				client->name ? client->name : "");
	return err_hint(err, "end it with: kill -9 %.0f",
			cJSON_GetNumberValue(json_get(reply, "pid")));
}
