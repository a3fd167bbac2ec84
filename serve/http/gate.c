#include "serve/http/gate.h"

#include <poll.h>
#include <sys/socket.h>

#include "sandbox/errors.h"
#include "serve/http/allowed_users.h"
#include "util/files.h"
#include "util/os.h"
#include "util/thread.h"

#define ACCEPT_RETRY_MS 50
#define MAX_REFUSALS 16

/* A client takes no answer before it has asked, and can miss one if its request is left unread. */
struct refusal {
	int socket;
	struct buf answer; /* until it is sent */
};

struct gate {
	int socket;
	bool admits_all;
	gate_fn *enter;
	void *context;
	int stop[2];
	pthread_t thread;
	struct refusal refusals[MAX_REFUSALS]; /* a new one ends the oldest */
	size_t refused;
};

static void end_refusal(struct refusal *refusal)
{
	close_fd(&refusal->socket);
	buf_release(&refusal->answer);
}

static void begin_refusal(struct refusal *refusal, int socket, const struct err *why)
{
	AUTO(cJSON_Delete) cJSON *error = cJSON_CreateObject();
	AUTO(buf_release) struct buf body = { 0 };

	end_refusal(refusal);
	refusal->socket = socket;
	error_to_json(error, why);
	json_print(&body, error);
	buf_printf(&refusal->answer,
		   "HTTP/1.1 %s\r\nContent-Type: application/json; charset=utf-8\r\n"
		   "Content-Length: %zu\r\nCache-Control: no-store\r\n"
		   "X-Content-Type-Options: nosniff\r\nConnection: close\r\n\r\n%s\n",
		   why->kind == ERR_BUSY ? "503 Service Unavailable" : "403 Forbidden",
		   body.len + 1, body.data);
}

static void continue_refusal(struct refusal *refusal)
{
	char dropped[64 * KIB];
	ssize_t len = read(refusal->socket, dropped, sizeof(dropped));

	if (len > 0 && refusal->answer.len) {
		send(refusal->socket, refusal->answer.data, refusal->answer.len, MSG_NOSIGNAL);
		shutdown(refusal->socket, SHUT_WR);
		buf_release(&refusal->answer);
	}
	if (len <= 0 && !will_retry(len))
		end_refusal(refusal);
}

/* False if the client has to stay in the backlog, as for lack of a descriptor. */
static bool take_client(struct gate *gate)
{
	int socket = os_accept(gate->socket);
	struct err why;

	if (socket < 0)
		return errno == EAGAIN || errno == ECONNABORTED;
	set_nonblocking(socket);
	if (gate->admits_all || allowed_users_admit(socket, &why))
		gate->enter(socket, gate->context);
	else
		begin_refusal(&gate->refusals[gate->refused++ % MAX_REFUSALS], socket, &why);
	return true;
}

static void *keep_gate(void *context)
{
	enum {
		STOP = MAX_REFUSALS,
		LISTENER,
		SLOTS
	};
	struct gate *gate = context;

	for (bool resting = false;;) {
		struct pollfd fds[SLOTS] = {
			[STOP] = { gate->stop[0], POLLIN },
			[LISTENER] = { resting ? -1 : gate->socket, POLLIN },
		};

		for (size_t i = 0; i < MAX_REFUSALS; i++)
			fds[i] = (struct pollfd){ gate->refusals[i].socket, POLLIN };
		os_poll(fds, SLOTS, resting ? ACCEPT_RETRY_MS : -1);
		if (fds[STOP].revents)
			return NULL;
		for (size_t i = 0; i < MAX_REFUSALS; i++)
			if (fds[i].revents)
				continue_refusal(&gate->refusals[i]);
		resting = fds[LISTENER].revents && !take_client(gate);
	}
}

static void gate_free(struct gate *gate)
{
	for (size_t i = 0; i < MAX_REFUSALS; i++)
		end_refusal(&gate->refusals[i]);
	close_fd(&gate->stop[0]);
	close_fd(&gate->stop[1]);
	close(gate->socket);
	free(gate);
}

struct gate *gate_open(int socket, bool admits_all, gate_fn *enter, void *context, struct err *err)
{
	struct gate *gate = xmalloc(sizeof(*gate));

	*gate = (struct gate){ socket, admits_all, enter, context, .stop = { -1, -1 } };
	for (size_t i = 0; i < MAX_REFUSALS; i++)
		gate->refusals[i].socket = -1;
	set_nonblocking(socket);
	if (!os_pipe(gate->stop))
		err_sys(err, errno, "cannot start the HTTP server");
	else if (thread_create(&gate->thread, keep_gate, gate, err))
		return gate;
	gate_free(gate);
	return NULL;
}

void gate_close(struct gate *gate)
{
	if (!gate)
		return;
	close_fd(&gate->stop[1]);
	pthread_join(gate->thread, NULL);
	gate_free(gate);
}
