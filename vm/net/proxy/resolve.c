#include "vm/net/proxy/resolve.h"

#include <netdb.h>
#include <poll.h>
#include <stdatomic.h>

#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/thread.h"
#include "vm/net/proxy/origin.h"

/* A guest could otherwise pile up abandoned lookups. */
#define MAX_LOOKUPS 128

static atomic_int lookups;

struct lookup {
	resolver_fn *resolver;
	int answer_fd;
	char name[];
};

void system_resolver(const char *name, struct address_list *out)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct addrinfo *found;

	if (getaddrinfo(name, NULL, &hints, &found) != 0)
		return;
	for (struct addrinfo *at = found; at && out->count < ADDRESS_LIST_MAX; at = at->ai_next)
		out->count += address_from_socket(at->ai_addr, &out->items[out->count]);
	freeaddrinfo(found);
}

static void *run_lookup(void *argument)
{
	struct lookup *lookup = argument;
	struct address_list list = { 0 };
	AUTO(close) int answer_fd = lookup->answer_fd;

	lookup->resolver(lookup->name, &list);
	free(lookup);
	write_all(answer_fd, &list, sizeof(list));
	lookups--;
	return NULL;
}

/* The descriptor that the answer will arrive on, or -1. */
static int start_lookup(resolver_fn *resolver, const char *name)
{
	int fds[2];

	if (lookups >= MAX_LOOKUPS || !os_pipe(fds))
		return -1;

	size_t size = strlen(name) + 1;
	struct lookup *lookup = xmalloc(sizeof(*lookup) + size);

	lookup->resolver = resolver;
	lookup->answer_fd = fds[1];
	memcpy(lookup->name, name, size);
	if (!thread_create(NULL, run_lookup, lookup, &(struct err){ 0 })) {
		free(lookup);
		close(fds[0]);
		close(fds[1]);
		return -1;
	}
	lookups++;
	return fds[0];
}

bool resolve(resolver_fn *resolver, const char *name, int hangup_fd, int64_t deadline,
	     struct address_list *out)
{
	if (address_parse(name, &out->items[0])) {
		out->count = 1;
		return true;
	}
	if (streq(name, HOST_ALIAS)) {
		out->count = 2;
		return address_parse("127.0.0.1", &out->items[0]) &&
		       address_parse("::1", &out->items[1]);
	}

	AUTO(close) int answer_fd = start_lookup(resolver, name);
	struct pollfd fds[] = { { answer_fd, POLLIN }, { hangup_fd, 0 } };

	if (answer_fd < 0)
		return false;
	while (os_poll(fds, ARRAY_SIZE(fds), ms_until(deadline)) < 0 && errno == EINTR)
		continue;
	return fds[0].revents && read_full(answer_fd, out, sizeof(*out)) == sizeof(*out);
}
