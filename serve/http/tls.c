#include "serve/http/tls.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include "util/buf.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/lazy.h"
#include "util/os.h"
#include "util/thread.h"

#define RECORD_SIZE (16 * KIB)

/* How long a client may take over each of the last records, once the plain end has closed. */
#define LINGER_MS 10000

struct tls {
	SSL_CTX *context;
	int stop[2];
	struct monitor monitor;
	size_t threads;
};

struct passage {
	struct tls *tls;
	SSL *ssl;
	int client, plain;
	struct buf in, out;
	short client_events; /* what OpenSSL waits for */
	bool input_over, output_over;
};

static int no_passphrase(char *text, int size, int writing, void *context)
{
	(void)text;
	(void)size;
	(void)writing;
	(void)context;
	return -1;
}

static bool cannot_use(const char *path, const char *what, const char *hint, struct err *err)
{
	if (access(path, R_OK) < 0)
		return err_sys(err, errno, "cannot read %s", path);

	const char *reason = ERR_reason_error_string(ERR_peek_error());

	err_set(err, ERR_INVALID, "cannot use %s as the TLS %s: %s", path, what,
		reason ? reason : "it holds none");
	return err_hint(err, "%s", hint);
}

static bool load_identity(SSL_CTX *context, const char *certificate, const char *key,
			  struct err *err)
{
	SSL_CTX_set_default_passwd_cb(context, no_passphrase);
	if (SSL_CTX_use_certificate_chain_file(context, certificate) != 1)
		return cannot_use(certificate, "certificate", "give a file in PEM form", err);
	return (SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) == 1 &&
		SSL_CTX_check_private_key(context) == 1) ||
	       cannot_use(key, "key", "give that certificate's key in PEM form, with no passphrase",
			  err);
}

struct tls *tls_open(const char *certificate, const char *key, struct err *err)
{
	if (!lazy_load(LAZY_SSL, err))
		return NULL;

	struct tls *tls = xmalloc(sizeof(*tls));

	*tls = (struct tls){ SSL_CTX_new(TLS_server_method()), { -1, -1 } };
	monitor_init(&tls->monitor);
	if (!tls->context || !os_pipe(tls->stop)) {
		err_sys(err, errno, "cannot set TLS up");
	} else if (load_identity(tls->context, certificate, key, err)) {
		SSL_CTX_set_min_proto_version(tls->context, TLS1_2_VERSION);
		SSL_CTX_set_options(tls->context, SSL_OP_NO_RENEGOTIATION);
		SSL_CTX_set_mode(tls->context, SSL_MODE_RELEASE_BUFFERS);
		SSL_CTX_set_session_cache_mode(tls->context, SSL_SESS_CACHE_OFF);
		return tls;
	}
	tls_close(tls);
	return NULL;
}

void tls_close(struct tls *tls)
{
	if (!tls)
		return;
	close_fd(&tls->stop[1]);
	monitor_enter(&tls->monitor);
	while (tls->threads)
		monitor_wait(&tls->monitor, NO_DEADLINE);
	monitor_leave(&tls->monitor);
	monitor_destroy(&tls->monitor);
	close_fd(&tls->stop[0]);
	SSL_CTX_free(tls->context);
	free(tls);
}

/* After a call of OpenSSL's that moved nothing: whether it is to be made again. */
static bool will_go_on(struct passage *passage, int result)
{
	int why = SSL_get_error(passage->ssl, result);

	ERR_clear_error();
	if (why == SSL_ERROR_WANT_READ)
		passage->client_events |= POLLIN;
	if (why == SSL_ERROR_WANT_WRITE)
		passage->client_events |= POLLOUT;
	return why == SSL_ERROR_WANT_READ || why == SSL_ERROR_WANT_WRITE;
}

/* This also drives the handshake. Both return whether any bytes moved. */
static bool move_in(struct passage *passage)
{
	struct buf *in = &passage->in;

	if (!in->len && !passage->input_over) {
		int got = SSL_read(passage->ssl, buf_reserve(in, RECORD_SIZE), RECORD_SIZE);

		buf_commit(in, (size_t)MAX(got, 0));
		passage->input_over = got <= 0 && !will_go_on(passage, got);
		if (passage->input_over)
			shutdown(passage->plain, SHUT_WR);
	}

	ssize_t sent = in->len ? write(passage->plain, in->data, in->len) : 0;

	/* What the server no longer takes is dropped, so that its reply still gets through. */
	if (sent < 0 && !will_retry(sent))
		sent = (ssize_t)in->len;
	buf_consume(in, (size_t)MAX(sent, 0));
	return sent > 0;
}

static bool move_out(struct passage *passage)
{
	struct buf *out = &passage->out;

	if (!out->len) {
		ssize_t got = read(passage->plain, buf_reserve(out, RECORD_SIZE), RECORD_SIZE);

		buf_commit(out, (size_t)MAX(got, 0));
		passage->output_over = got <= 0 && !will_retry(got);
		if (got <= 0)
			return false;
	}

	int sent = SSL_write(passage->ssl, out->data, (int)out->len);

	passage->output_over = sent <= 0 && !will_go_on(passage, sent);
	buf_consume(out, (size_t)MAX(sent, 0));
	return sent > 0;
}

/* False if there is nothing left to wait for. */
static bool await_either(struct passage *passage, int64_t *give_up_at)
{
	short plain_events = (passage->in.len ? POLLOUT : 0) | (passage->out.len ? 0 : POLLIN);
	bool lingers = *give_up_at != NO_DEADLINE;
	struct pollfd fds[] = {
		{ passage->tls->stop[0], POLLIN },
		{ passage->client, passage->client_events },
		{ lingers ? -1 : passage->plain, plain_events },
	};

	if (os_poll(fds, ARRAY_SIZE(fds), ms_until(*give_up_at)) == 0)
		return false;
	if (fds[2].revents & (POLLHUP | POLLERR))
		*give_up_at = now_ms() + LINGER_MS;
	return !fds[0].revents && !(fds[1].revents & (POLLHUP | POLLERR)) && now_ms() < *give_up_at;
}

static void end_passage(struct passage *passage)
{
	struct tls *tls = passage->tls;

	SSL_free(passage->ssl);
	close_fd(&passage->client);
	close_fd(&passage->plain);
	buf_release(&passage->in);
	buf_release(&passage->out);
	free(passage);
	OPENSSL_thread_stop();
	monitor_enter(&tls->monitor);
	tls->threads--;
	monitor_notify(&tls->monitor);
	monitor_leave(&tls->monitor);
}

static void *run_passage(void *context)
{
	struct passage *passage = context;

	for (int64_t give_up_at = NO_DEADLINE;;) {
		passage->client_events = 0;

		bool came = move_in(passage), went = move_out(passage);

		if (went)
			give_up_at = NO_DEADLINE;
		if (passage->output_over || (!came && !went && !await_either(passage, &give_up_at)))
			break;
	}
	if (SSL_is_init_finished(passage->ssl))
		SSL_shutdown(passage->ssl);
	end_passage(passage);
	return NULL;
}

int tls_accept(struct tls *tls, int socket)
{
	struct passage *passage = xmalloc(sizeof(*passage));
	int ends[2] = { -1, -1 };

	monitor_enter(&tls->monitor);
	tls->threads++;
	monitor_leave(&tls->monitor);
	*passage = (struct passage){ tls, SSL_new(tls->context), socket, -1 };
	if (passage->ssl && SSL_set_fd(passage->ssl, socket) == 1 && os_socketpair(ends)) {
		passage->plain = ends[0];
		set_nonblocking(ends[0]);
		set_nonblocking(ends[1]);
		setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
		SSL_set_accept_state(passage->ssl);
		if (thread_create(NULL, run_passage, passage, &(struct err){ 0 }))
			return ends[1];
	}
	close_fd(&ends[1]);
	end_passage(passage);
	return -1;
}
