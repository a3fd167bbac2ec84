#include "cmd/doctor/greeter.h"

#include <poll.h>

#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/text.h"
#include "util/thread.h"
#include "vm/net/ports/sockets.h"

#define PATIENCE_MS 30000
#define MAX_MESSAGE (16 * KIB)

static bool read_until(int socket, const char *end)
{
	AUTO(buf_release) struct buf text = { 0 };
	int64_t deadline = now_ms() + PATIENCE_MS;

	while (!strstr(buf_str(&text), end)) {
		if (text.len > MAX_MESSAGE || !wait_fd(socket, POLLIN, deadline))
			return false;

		ssize_t count = read(socket, buf_reserve(&text, KIB), KIB);

		if (count <= 0 && !will_retry(count))
			return false;
		buf_commit(&text, (size_t)MAX(count, 0));
	}
	return true;
}

static void *serve(void *context)
{
	static const char reply[] = "HTTP/1.0 200 OK\r\n\r\n" GREETING;
	const struct greeter *greeter = context;

	for (int client; (client = port_accept(greeter->listener, greeter->stop[0])) >= 0;) {
		if (read_until(client, "\r\n\r\n"))
			write_all(client, reply, strlen(reply));
		close(client);
	}
	return NULL;
}

static void destroy(struct greeter *greeter)
{
	close_fd(&greeter->listener);
	close_fd(&greeter->stop[0]);
	close_fd(&greeter->stop[1]);
	free(greeter);
}

struct greeter *greeter_start(struct err *err)
{
	struct greeter *greeter = xmalloc(sizeof(*greeter));

	*greeter = (struct greeter){ { .host = "127.0.0.1" }, -1, { -1, -1 } };
	if (!os_pipe(greeter->stop))
		err_sys(err, errno, "cannot start a server");
	else if ((greeter->listener = port_listen(&greeter->address, err)) >= 0 &&
		 thread_create(&greeter->thread, serve, greeter, err))
		return greeter;
	destroy(greeter);
	return NULL;
}

void greeter_stop(struct greeter *greeter)
{
	if (!greeter)
		return;
	close_fd(&greeter->stop[1]);
	pthread_join(greeter->thread, NULL);
	destroy(greeter);
}

bool greeter_answers_at(const struct greeter *greeter, uint16_t port, struct err *err)
{
	static const char request[] = "GET / HTTP/1.0\r\n\r\n";
	struct port_spec address = greeter->address;

	address.host_port = port;

	AUTO(close) int socket = port_dial(&address, greeter->stop[0], err);

	return socket >= 0 &&
	       ((write_all(socket, request, strlen(request)) && read_until(socket, GREETING)) ||
		err_set(err, ERR_FAILED, "the published port gave no answer"));
}
