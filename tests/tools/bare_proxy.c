/*
 * The proxy on a loopback port with no VM, for tests of its bytes on the wire and for benchmarks.
 *
 * Usage: bare_proxy POLICY HOSTS TIMEOUT_MS. Names resolve only through HOSTS, a JSON object of
 * address lists that is read at each lookup. It prints its port and CA as a line of JSON, answers
 * each line of input with its events, and ends with its input.
 */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>

#include "util/os.h"
#include "vm/net/proxy/ca.h"
#include "vm/net/proxy/events.h"
#include "vm/net/proxy/proxy.h"
#include "vm/net/proxy/secrets.h"

static const char *hosts_file;

static void resolve_from_file(const char *name, struct address_list *out)
{
	AUTO(cJSON_Delete) cJSON *hosts = json_read_file(hosts_file, MIB, &(struct err){ 0 });
	const cJSON *addresses = json_get(hosts, name);
	const cJSON *address;

	cJSON_ArrayForEach(address, addresses)
		out->count += address_parse(json_string(address), &out->items[out->count]);
}

static struct proxy *open_proxy(const char *policy_file, const char *timeout, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *document = json_read_file(policy_file, POLICY_SIZE_LIMIT, err);
	AUTO(policy_release) struct policy *policy =
		document ? policy_parse(document, NULL, err) : NULL;
	const struct proxy_config config = {
		.policy = policy,
		.upstream_proxy = getenv("ESQ_UPSTREAM_PROXY"),
		.upstream_ca = getenv("ESQ_UPSTREAM_CA"),
		.resolver = resolve_from_file,
		.connect_ms = strtol(timeout, NULL, 10),
		.idle_ms = strtol(timeout, NULL, 10),
	};

	return policy && secrets_check(policy, err) ? proxy_new(&config, err) : NULL;
}

static void print_and_free(cJSON *value)
{
	AUTO(buf_release) struct buf line = { 0 };

	json_print(&line, value);
	cJSON_Delete(value);
	puts(line.data);
	fflush(stdout);
}

static int announce_port(const struct ca *ca)
{
	struct sockaddr_in address = { .sin_family = AF_INET };
	socklen_t len = sizeof(address);
	int listener = os_socket(AF_INET);
	cJSON *line = cJSON_CreateObject();

	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	if (setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(listener, (struct sockaddr *)&address, len) < 0 || listen(listener, 256) < 0 ||
	    getsockname(listener, (struct sockaddr *)&address, &len) < 0)
		abort();
	json_add_int(line, "port", ntohs(address.sin_port));
	json_add_string(line, "ca", ca_certificate(ca));
	print_and_free(line);
	return listener;
}

static void serve(struct proxy *proxy, int listener)
{
	struct pollfd fds[] = { { listener, POLLIN }, { STDIN_FILENO, POLLIN } };
	char byte;

	while (poll(fds, ARRAY_SIZE(fds), -1) > 0) {
		if (fds[0].revents) {
			proxy_serve(proxy, accept(listener, NULL, NULL));
			continue;
		}
		if (read(STDIN_FILENO, &byte, 1) != 1)
			return;

		cJSON *events = cJSON_CreateArray();

		event_log_to_json(proxy_events(proxy), 0, events);
		print_and_free(events);
	}
}

int main(int argc, char **argv)
{
	if (sodium_init() < 0)
		return 1;

	struct err err = { .message = "usage: bare_proxy POLICY HOSTS TIMEOUT_MS" };
	struct proxy *proxy = argc == 4 ? open_proxy(argv[1], argv[3], &err) : NULL;
	const struct ca *ca = proxy ? proxy_ca(proxy, &err) : NULL;

	signal(SIGPIPE, SIG_IGN);
	if (ca) {
		hosts_file = argv[2];
		serve(proxy, announce_port(ca));
	} else {
		fprintf(stderr, "%s\n", err.message);
	}
	proxy_free(proxy);
	return !ca;
}
