#include "vm/net/proxy/wire.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

#include "util/clock.h"
#include "util/files.h"

#define LINGER_MS 2000
#define TLS_RECORD_SIZE (16 * KIB)

/* Far above any batch, so only a peer that provokes alerts and never reads them gets here. */
#define UNSENT_LIMIT (8 * MIB)

/* OpenSSL writes its records straight into a struct buf. */
static BIO_METHOD *buf_sink;

static int sink_write(BIO *sink, const char *data, int len)
{
	buf_add(BIO_get_data(sink), data, (size_t)len);
	return len;
}

static long sink_control(BIO *sink, int command, long number, void *pointer)
{
	(void)sink;
	(void)number;
	(void)pointer;
	return command == BIO_CTRL_FLUSH;
}

static void define_sink(void)
{
	buf_sink = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "buf");
	BIO_meth_set_write(buf_sink, sink_write);
	BIO_meth_set_ctrl(buf_sink, sink_control);
}

static BIO *new_sink(struct buf *buf)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, define_sink);

	BIO *sink = BIO_new(buf_sink);

	BIO_set_data(sink, buf);
	BIO_set_init(sink, 1);
	return sink;
}

static size_t read_socket(struct wire *wire, char *to)
{
	ssize_t len = read(wire->fd, to, WIRE_BATCH);

	if (len <= 0 && !will_retry(len))
		wire->ended = true;
	return len > 0 ? (size_t)len : 0;
}

/* TLS runs over memory, so that reading never has to write and the socket sees large calls. */
static void feed_tls(struct wire *wire)
{
	char *scratch = buf_reserve(&wire->in, WIRE_BATCH);
	size_t len = read_socket(wire, scratch);

	if (len)
		BIO_write(SSL_get_rbio(wire->tls), scratch, (int)len);
	buf_commit(&wire->in, 0);
}

static void unseal(struct wire *wire)
{
	int len;

	while ((len = SSL_read(wire->tls, buf_reserve(&wire->in, TLS_RECORD_SIZE),
			       TLS_RECORD_SIZE)) > 0)
		buf_commit(&wire->in, (size_t)len);
	buf_commit(&wire->in, 0);
	if (SSL_get_error(wire->tls, len) != SSL_ERROR_WANT_READ || wire->sealed.len > UNSENT_LIMIT)
		wire->ended = true;
	ERR_clear_error();
}

bool wire_receive(struct wire *wire)
{
	size_t before = wire->in.len;

	if (wire->ended)
		return false;
	if (wire->tls) {
		ERR_clear_error();
		feed_tls(wire);
		unseal(wire);
	} else {
		buf_commit(&wire->in, read_socket(wire, buf_reserve(&wire->in, WIRE_BATCH)));
	}
	return wire->in.len > before;
}

bool wire_fill(struct wire *wire, int64_t deadline)
{
	while (!wire->ended && wait_fd(wire->fd, POLLIN, deadline))
		if (wire_receive(wire))
			return true;
	return false;
}

static bool seal(struct wire *wire)
{
	if (wire->out.len && SSL_write(wire->tls, wire->out.data, (int)wire->out.len) <= 0) {
		ERR_clear_error();
		errno = EPIPE;
		return false;
	}
	buf_truncate(&wire->out, 0);
	return true;
}

bool wire_send(struct wire *wire)
{
	struct buf *ready = wire->tls ? &wire->sealed : &wire->out;

	if (wire->tls && !ready->len && !seal(wire))
		return false;
	if (!ready->len)
		return true;

	ssize_t len = write(wire->fd, ready->data, ready->len);

	if (len > 0)
		buf_consume(ready, (size_t)len);
	return len >= 0 || will_retry(len);
}

size_t wire_unsent(const struct wire *wire)
{
	return wire->out.len + wire->sealed.len;
}

bool wire_flush(struct wire *wire, int64_t idle_ms)
{
	while (wire_send(wire)) {
		if (!wire_unsent(wire))
			return true;
		if (!wait_fd(wire->fd, POLLOUT, now_ms() + idle_ms))
			break;
	}
	return false;
}

bool wire_accept_tls(struct wire *wire, SSL *tls, int64_t deadline)
{
	wire->tls = tls;
	SSL_set_bio(tls, BIO_new(BIO_s_mem()), new_sink(&wire->sealed));
	SSL_set_accept_state(tls);

	/* The client's first message may have been read already, to learn its protocol. */
	if (wire->in.len) {
		BIO_write(SSL_get_rbio(tls), wire->in.data, (int)wire->in.len);
		buf_truncate(&wire->in, 0);
		ERR_clear_error();
		unseal(wire);
		if (!wire_flush(wire, ms_until(deadline)))
			return false;
	}

	/* Reading drives the handshake, and keeps a request that comes with its last message. */
	while (!SSL_is_init_finished(tls)) {
		if (wire->ended) {
			errno = EPROTO;
			return false;
		}
		if (!wait_fd(wire->fd, POLLIN, deadline))
			return false;
		wire_receive(wire);
		if (!wire_flush(wire, ms_until(deadline)))
			return false;
	}
	return true;
}

void wire_finish(struct wire *wire)
{
	int64_t deadline = now_ms() + LINGER_MS;

	if (wire->tls && SSL_is_init_finished(wire->tls)) {
		SSL_shutdown(wire->tls);
		wire_flush(wire, LINGER_MS);
	}
	shutdown(wire->fd, SHUT_WR);
	while (!wire->ended && now_ms() < deadline && wait_fd(wire->fd, POLLIN, deadline))
		read_socket(wire, buf_reserve(&wire->in, WIRE_BATCH));
}

void wire_release(struct wire *wire)
{
	if (wire->tls)
		SSL_free(wire->tls);
	buf_release(&wire->in);
	buf_release(&wire->out);
	buf_release(&wire->sealed);
}
