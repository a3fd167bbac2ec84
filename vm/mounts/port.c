#include "vm/mounts/port.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"

#define READ_SIZE (256 * KIB)
#define PROGRESS_TIMEOUT_MS 60000

enum {
	SLOT_SOCKET,
	SLOT_WATCHER,
	SLOT_WAKE,
	SLOTS
};

static void send_output(struct files_port *port)
{
	struct buf *out = &port->fs->out;
	ssize_t len = out->len ? send(port->socket, out->data, out->len, MSG_NOSIGNAL) : 0;

	if (len > 0)
		buf_consume(out, (size_t)len);
	else if (len < 0 && !will_retry(len))
		port->closed = true;
}

static void receive_input(struct files_port *port)
{
	ssize_t len = read(port->socket, buf_reserve(&port->in, READ_SIZE), READ_SIZE);

	if (len > 0)
		buf_commit(&port->in, (size_t)len);
	else if (!will_retry(len))
		port->closed = true;
}

static void serve_input(struct files_port *port)
{
	if (!fs_receive(port->fs, &port->in) || !mailbox_serve(&port->mailbox, port->fs))
		port->closed = true;
	if (!port->quiet)
		mailbox_ask_for(&port->mailbox, port->fs);
}

static void wait_for_work(struct files_port *port, int64_t deadline, struct pollfd *fds)
{
	const struct fs *fs = port->fs;
	bool listening = mailbox_is_listening(&port->mailbox);
	bool has_room = port->in.len < FILES_MESSAGE_MAX;

	fds[SLOT_SOCKET] = (struct pollfd){ port->socket,
					    (has_room ? POLLIN : 0) | (fs->out.len ? POLLOUT : 0) };
	fds[SLOT_WATCHER] = (struct pollfd){ port->quiet ? -1 : fs->watcher, POLLIN };
	fds[SLOT_WAKE] = (struct pollfd){ port->wake[0], POLLIN };
	monitor_leave(&port->monitor);
	os_poll(fds, SLOTS, listening ? 0 : ms_until(deadline));
	monitor_enter(&port->monitor);
}

static void *carry(void *context)
{
	struct files_port *port = context;

	monitor_enter(&port->monitor);
	while (!port->closed) {
		int64_t deadline = port->quiet ? NO_DEADLINE : fs_tick(port->fs);
		bool was_backed_up = port->fs->out.len >= FS_BACKLOG_MAX;
		struct pollfd fds[SLOTS];
		char wakes[64];

		send_output(port);
		wait_for_work(port,
			      was_backed_up && port->fs->out.len < FS_BACKLOG_MAX ? 0 : deadline,
			      fds);
		if (fds[SLOT_WAKE].revents)
			(void)!read(port->wake[0], wakes, sizeof(wakes));
		if (fds[SLOT_WATCHER].revents && !port->quiet)
			fs_read_changes(port->fs);
		if (fds[SLOT_SOCKET].revents & ~POLLOUT)
			receive_input(port);
		serve_input(port);
		if (fds[SLOT_SOCKET].revents || was_backed_up)
			monitor_notify(&port->monitor);
	}
	monitor_notify(&port->monitor);
	monitor_leave(&port->monitor);
	return NULL;
}

void files_port_init(struct files_port *port, struct fs *fs)
{
	*port = (struct files_port){ .fs = fs, .socket = -1, .wake = { -1, -1 } };
	monitor_init(&port->monitor);
}

bool files_port_start(struct files_port *port, int socket, struct err *err)
{
	if (!os_pipe(port->wake) || (port->socket = fcntl(socket, F_DUPFD_CLOEXEC, 0)) < 0)
		return err_sys(err, errno, "cannot start the file server");
	set_nonblocking(port->socket);
	set_nonblocking(port->wake[1]);
	if (thread_create(&port->thread, carry, port, err))
		return true;
	close_fd(&port->socket);
	return false;
}

static void wake(const struct files_port *port)
{
	(void)!write(port->wake[1], "", 1);
}

void files_port_release(struct files_port *port)
{
	if (port->socket >= 0) {
		monitor_enter(&port->monitor);
		port->closed = true;
		monitor_leave(&port->monitor);
		wake(port);
		pthread_join(port->thread, NULL);
	}
	close_fd(&port->socket);
	close_fd(&port->wake[0]);
	close_fd(&port->wake[1]);
	buf_release(&port->in);
	mailbox_release(&port->mailbox);
	fs_free(port->fs);
	monitor_destroy(&port->monitor);
}

void files_port_flush(struct files_port *port)
{
	send_output(port);

	/* Even with nothing left to send: the server may have a new deadline or watcher. */
	wake(port);
}

bool files_port_await(struct files_port *port, enum files_lane lane, struct err *err)
{
	const uint64_t *done = &port->fs->acknowledged[lane];
	uint64_t wanted = port->fs->awaited[lane], seen = *done;
	int64_t deadline = now_ms() + PROGRESS_TIMEOUT_MS;

	files_port_flush(port);
	while (*done < wanted) {
		if (port->closed)
			return err_set(err, ERR_FAILED,
				       "lost the connection to the guest's mounts");
		if (!monitor_wait(&port->monitor, deadline) && *done == seen)
			return err_set(err, ERR_TIMEOUT, "the guest's mounts do not answer");
		if (*done != seen)
			deadline = now_ms() + PROGRESS_TIMEOUT_MS;
		seen = *done;
	}
	return true;
}
