/* Sockets, mainly unix ones, whose paths may be longer than an address holds. */
#include "util/os_posix.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "util/files.h"

#define MAX_SHORT_PATH (sizeof(((struct sockaddr_un *)0)->sun_path) - 1)

static bool fill_address(struct sockaddr_un *address, const char *path)
{
	size_t len = strlen(path);

	if (!len || len > MAX_SHORT_PATH) {
		errno = len ? ENAMETOOLONG : ENOENT;
		return false;
	}
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	memcpy(address->sun_path, path, len + 1);
	return true;
}

static bool listen_step(int sock, const char *path)
{
	struct sockaddr_un address;

	/* Nobody can connect before the listen, so the first mode does no harm. */
	return fill_address(&address, path) &&
	       bind(sock, (struct sockaddr *)&address, sizeof(address)) == 0 &&
	       chmod(path, 0600) == 0 && listen(sock, SOMAXCONN) == 0;
}

static bool connect_step(int sock, const char *path)
{
	struct sockaddr_un address;

	if (!fill_address(&address, path))
		return false;
	while (connect(sock, (struct sockaddr *)&address, sizeof(address)) < 0)
		if (errno != EINTR)
			return errno == EISCONN;
	return true;
}

static int unix_socket(const char *path, socket_step *step)
{
	AUTO(close) int sock = os_socket(AF_UNIX);
	const char *slash = strrchr(path, '/');

	if (sock < 0)
		return -1;
	if (strlen(path) <= MAX_SHORT_PATH || !slash)
		return step(sock, path) ? take_fd(&sock) : -1;

	AUTO(free) char *dir = path_parent(path);

	return os_step_in_directory(dir, slash + 1, step, sock) ? take_fd(&sock) : -1;
}

int os_unix_listen(const char *path)
{
	return unix_socket(path, listen_step);
}

int os_unix_connect(const char *path)
{
	return unix_socket(path, connect_step);
}

/* macOS gives up on both directions if the peer has ended its own already. */
void os_cut_socket(int socket)
{
	if (shutdown(socket, SHUT_RDWR) < 0)
		shutdown(socket, SHUT_WR);
}
