/* /esq/v1/envd-files: the connection becomes the input and output of the agent's envd-files task.
 */
#include <sys/socket.h>

#include "mux/envd_files.h"
#include "mux/record.h"
#include "serve/api/routes.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"

struct carrier {
	int socket;
	struct process *task;
	struct buf input, output;
	bool has_answered, ended;
};

static void add_failure(struct carrier *carrier, const struct err *err)
{
	size_t start = record_begin(&carrier->output, ENVD_FAILED);

	record_add_number(&carrier->output, ENVD_TAG_FAILURE,
			  err->code == ERR_GUEST_LOST ? ENVD_GUEST_LOST : ENVD_BROKEN);
	record_add_string(&carrier->output, ENVD_TAG_MESSAGE, err->message);
	record_end(&carrier->output, start);
}

/* Whether there was one. A failure cannot be told in the middle of the task's own records. */
static bool take_event(struct carrier *carrier, unsigned wants)
{
	struct process_event event;

	if (!process_next(carrier->task, wants, &event))
		return false;
	if (event.type == PROCESS_STDOUT) {
		ssize_t sent = send(carrier->socket, event.data, event.len, MSG_NOSIGNAL);
		size_t done = sent < 0 ? 0 : (size_t)sent;

		buf_add(&carrier->output, event.data + done, event.len - done);
		carrier->has_answered = true;
	}
	if (event.type == PROCESS_FAILED && !carrier->has_answered)
		add_failure(carrier, event.error);
	carrier->ended = event.type == PROCESS_FAILED || event.type == PROCESS_EXITED;
	return true;
}

/* False once the client has left. */
static bool move_bytes(struct carrier *carrier, int events)
{
	struct buf *input = &carrier->input, *output = &carrier->output;

	if (events & POLLOUT) {
		ssize_t sent = send(carrier->socket, output->data, output->len, MSG_NOSIGNAL);

		buf_consume(output, sent < 0 ? 0 : (size_t)sent);
	}
	if (events & POLLIN) {
		ssize_t got = recv(carrier->socket, buf_reserve(input, ENVD_DATA_SIZE),
				   ENVD_DATA_SIZE, 0);

		if (got <= 0)
			return will_retry(got);
		buf_commit(input, (size_t)got);
	}
	if (input->len && !carrier->ended)
		buf_consume(input, process_write(carrier->task, input->data, input->len));
	return !(events & ~(POLLIN | POLLOUT));
}

static void carry(struct carrier *carrier, int revoked_fd)
{
	struct pollfd fds[2 + PROCESS_POLL_FDS];

	do {
		unsigned wants = WANT_STDERR | (carrier->output.len ? 0 : WANT_STDOUT) |
				 (carrier->input.len ? WANT_STDIN_ROOM : 0);
		bool is_idle = !carrier->ended && !take_event(carrier, wants);
		int64_t deadline = is_idle ? process_poll_setup(carrier->task, wants, fds + 2)
				   : carrier->ended ? NO_DEADLINE
						    : 0;

		if (carrier->ended && !carrier->output.len)
			return;
		fds[0] = (struct pollfd){ revoked_fd, POLLIN };
		fds[1] = (struct pollfd){ carrier->socket,
					  (short)((carrier->input.len ? os_poll_hangup : POLLIN) |
						  (carrier->output.len ? POLLOUT : 0)) };
		os_poll(fds, is_idle ? ARRAY_SIZE(fds) : 2, ms_until(deadline));
	} while (!fds[0].revents && move_bytes(carrier, fds[1].revents));
}

static struct process *start_task(struct vm *vm, struct err *err)
{
	const char *user = vm_info(vm)->image->user;
	const struct process_spec spec = {
		.argv = STRINGS(ENVD_FILES_TASK, user ? user : "root"),
		.cwd = "/",
		.pipe_stdin = true,
		.task = true,
	};

	return vm_spawn(vm, &spec, err);
}

static void run_task(struct request *request, int socket, const char *early, size_t early_len)
{
	struct carrier carrier = { socket };
	struct err err = { 0 };

	if (!server_lease(request->server, &request->lease, &err))
		return;
	set_nonblocking(socket);
	if (early_len)
		buf_add(&carrier.input, early, early_len);
	carrier.task = start_task(request->lease.vm, &err);
	carrier.ended = !carrier.task;
	if (!carrier.task)
		add_failure(&carrier, &err);
	carry(&carrier, request->lease.revoked_fd);
	process_free(carrier.task);
	buf_release(&carrier.input);
	buf_release(&carrier.output);
	server_release(request->server, &request->lease);
}

bool route_envd_files(struct request *request, struct err *err)
{
	if (!headers_list(&request->headers, "Connection", "upgrade"))
		return err_set(err, ERR_INVALID, "%s takes only upgrades", request->path);
	reply_header(request, "Upgrade", ENVD_FILES_TASK);
	request->reply.status = 101;
	request->reply.tunnel = run_task;
	return true;
}
