#include "sandbox/loopback.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <strings.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "util/os.h"
#include "util/text.h"

#define DEFAULT_PORT 80
#define READ_TIMEOUT_S 10

static bool skip(const char **text, const char *word)
{
	bool found = strncasecmp(*text, word, strlen(word)) == 0;

	*text += found ? strlen(word) : 0;
	return found;
}

static bool parse_authority(struct loopback *address, const char *text)
{
	bool either = skip(&text, "localhost");
	uint64_t port = DEFAULT_PORT;

	address->ipv4 = either || skip(&text, "127.0.0.1");
	address->ipv6 = either || (!address->ipv4 && skip(&text, "[::1]"));
	if (*text && !(skip(&text, ":") && parse_uint(text, 1, UINT16_MAX, &port)))
		return false;
	address->port = (uint16_t)port;
	return address->ipv4 || address->ipv6;
}

bool loopback_parse(struct loopback *address, const char *url, struct err *err)
{
	bool has_scheme = skip(&url, "http://") || skip(&url, "ws://");
	AUTO(free) char *authority = xstrndup(url, strlen(url) - has_suffix(url, "/"));

	if (has_scheme && parse_authority(address, authority))
		return true;
	err_set(err, ERR_INVALID, "it is not the address of a server on this machine");
	return err_hint(err, "write it as http://127.0.0.1:PORT, with no path");
}

static int connect_to(const struct sockaddr *address, socklen_t size)
{
	AUTO(close) int socket = os_socket(address->sa_family);
	const struct timeval patience = { READ_TIMEOUT_S };

	if (socket < 0 || connect(socket, address, size) < 0)
		return -1;
	setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	return take_fd(&socket);
}

int loopback_connect(const struct loopback *address, struct err *err)
{
	const struct sockaddr_in ipv4 = {
		.sin_family = AF_INET,
		.sin_port = htons(address->port),
		.sin_addr.s_addr = htonl(INADDR_LOOPBACK),
	};
	const struct sockaddr_in6 ipv6 = {
		.sin6_family = AF_INET6,
		.sin6_port = htons(address->port),
		.sin6_addr = IN6ADDR_LOOPBACK_INIT,
	};
	int socket = address->ipv4 ? connect_to((const struct sockaddr *)&ipv4, sizeof(ipv4)) : -1;

	if (socket < 0 && address->ipv6)
		socket = connect_to((const struct sockaddr *)&ipv6, sizeof(ipv6));
	if (socket < 0)
		err_sys(err, errno, "cannot reach a sandbox on port %u", address->port);
	return socket;
}
